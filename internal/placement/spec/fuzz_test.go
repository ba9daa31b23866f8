package spec_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// FuzzCreateBody makes every edit that placing can make, and reads the result as an engine would.
func FuzzCreateBody(f *testing.F) {
	for _, members := range []string{
		`"Env":["constraint:zone==eu","reschedule:on-node-failure","A=b"],` +
			`"Labels":{"shoal.wait":"1m","shoal.spread":"zone,rack"}`,
		`"HostConfig":{"CpuShares":2,"Binds":["n1/v:/v","/a:/b"],` +
			`"Mounts":[{"Type":"volume","Source":"n1/v"},{"Type":"image","Source":"n1/i"},null]}`,
		`"HostConfig":{"Links":["n1/db:db"],"VolumesFrom":["n1/db"],"PidMode":"container:n1/db"}`,
		`"ExposedPorts":{"53/udp":{}},"HostConfig":{"PublishAllPorts":true,` +
			`"PortBindings":{"80/tcp":[{"HostPort":"80-90"}],"81":null}}`,
		`"HostConfig":{"NetworkMode":"n1/a"},"NetworkingConfig":{"EndpointsConfig":{"n1/a":{"NetworkID":"x",` +
			`"MacAddress":"02:00:00:00:00:01"},"b":null}}`,
		`"HostConfig":{"DeviceRequests":[{"Count":1,"Capabilities":[["gpu"]]},{"Count":-1,"Driver":"nvidia"}]},` +
			`"hostconfig":{"Memory":1}`,
		`"HostConfig":{"DeviceRequests":[{"Count":1,"Capabilities":[["gpu"]]}]},"HostConfig":null`,
		`"NetworkingConfig":{"EndpointsConfig":{"a":{}}},"NetworkingConfig":{"EndpointsConfig":{"b":{}}}`,
	} {
		f.Add(request(members))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := spec.Parse(body, spec.Rules{})
		if err != nil || c.CheckSize() != nil {
			return
		}
		local := func(ref string) string { return strings.TrimPrefix(ref, "n1/") }
		c.GiveReaperItsNodesSocket()
		c.ChoosePorts(nil, func(first, _ uint16) (uint16, bool) { return max(first, 1), true })
		c.ResolveContainers(local)
		c.ResolveNetworks(local)
		c.ResolveMountedImages(local)
		c.ResolveVolumes(func(v volume.CreateOptions) string { return local(v.Name) })
		c.UseGPUs([]string{"0", "1"})
		c.NewestFeature()
		for _, later := range c.DeferNetworks() {
			if !json.Valid([]byte(later.Settings)) {
				t.Fatalf("network %s gets %s", later.Network, later.Settings)
			}
		}

		var read container.CreateRequest
		if err := json.Unmarshal([]byte(c.Body(4)), &read); err != nil {
			t.Fatalf("an engine cannot read %s: %v", c.Body(4), err)
		}
		delete(read.Labels, label.Asked)
		if read.Image != c.Image || !maps.Equal(read.Labels, c.Labels) {
			t.Fatalf("an engine reads %s with %v, and the scheduler %s with %v", read.Image, read.Labels, c.Image, c.Labels)
		}
		if read.HostConfig != nil && read.HostConfig.Memory != c.Host.Memory {
			t.Fatalf("an engine reads a limit of %d, and the scheduler %d", read.HostConfig.Memory, c.Host.Memory)
		}
	})
}
