package spec_test

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/volume"
)

const mounts = `"HostConfig":{
	"Binds":["n1/data:/d:ro","/srv/www/:/w","/anonymous"],
	"Mounts":[
		{"Type":"bind","Source":"/etc/../opt"},
		{"Type":"volume"},
		{"Type":"volume","Source":"n1/logs","Newer":1,"VolumeOptions":{"Labels":{"a":"b"},"DriverConfig":{"Name":"nfs"}}}
	]}`

func TestResolveVolumes(t *testing.T) {
	c := parse(t, mounts)
	var implied []volume.CreateOptions
	c.ResolveVolumes(func(options volume.CreateOptions) string {
		implied = append(implied, options)
		return strings.TrimPrefix(options.Name, "n1/")
	})
	expect(t, "the volumes", implied, []volume.CreateOptions{
		{Name: "n1/data"},
		{Name: "n1/logs", Driver: "nfs", Labels: map[string]string{"a": "b"}},
	})
	expect(t, "the binds", sent(c, "HostConfig.Binds").Raw, `["data:/d:ro","/srv/www/:/w","/anonymous"]`)
	expect(t, "the last mount", sent(c, "HostConfig.Mounts.2.[Source,Newer]").Raw, `["logs",1]`)
}

func TestHostPaths(t *testing.T) {
	expect(t, "the paths", parse(t, mounts).HostPaths(), []string{"/srv/www", "/opt"})
}
