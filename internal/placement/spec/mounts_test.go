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

func TestOnlyReadsAndDeviceFiles(t *testing.T) {
	c := parse(t, `"HostConfig":{
		"Binds":["/read/:/a:z,ro","/write:/ro","/both:/b:ro"],
		"Mounts":[{"Type":"bind","Source":"/both","Target":"/c"},
			{"Type":"bind","Source":"/mounted","Target":"/d","ReadOnly":true}],
		"Devices":[{"PathOnHost":"/dev/ttyS0"},{"PathOnHost":"vendor.com/card=one"}]}`)
	wants := map[string]bool{"/read": true, "/mounted": true, "/write": false, "/both": false, "/unused": false}
	for path, want := range wants {
		expect(t, "only reading "+path, c.OnlyReads(path), want)
	}
	expect(t, "the devices", c.DeviceFiles(), []string{"/dev/ttyS0"})
}

func TestOnlyAReaperLosesTheManagersSocket(t *testing.T) {
	const run, reaper = `"org.testcontainers.sessionId":"1"`, `"org.testcontainers.ryuk":"true"`
	for _, test := range []struct{ labels, source, want string }{
		{run + "," + reaper, "/data/shoal.sock", "/var/run/docker.sock"},
		{run + "," + reaper, "/run/user/1000/docker.sock", "/run/user/1000/docker.sock"},
		{run, "/data/shoal.sock", "/data/shoal.sock"},
		{reaper, "/data/shoal.sock", "/data/shoal.sock"}, // nothing keeps its run on its node
	} {
		c := parse(t, `"Labels":{`+test.labels+`},"HostConfig":{"Binds":["`+test.source+`:/var/run/docker.sock:ro","/a:/b"]}`)
		c.GiveReaperItsNodesSocket()
		expect(t, "the bind", sent(c, "HostConfig.Binds.0").Str, test.want+":/var/run/docker.sock:ro")
		expect(t, "the paths", c.HostPaths(), []string{test.want, "/a"})
	}
}
