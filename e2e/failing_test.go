package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs/pkg/errhttp"
	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// badRequests are members of a create's body. STOPPED stands for the name of a container that does
// not run, which also serves as that of a new volume.
var badRequests = []string{
	`"Cmd":["nonesuch"]`, `"Cmd":["/etc"]`, `"Cmd":["/` + strings.Repeat("x", 300) + `"]`,
	`"User":"nonesuch"`, `"User":"99999999999"`, `"WorkingDir":"/bin/sh/x"`,
	`"HostConfig":{"GroupAdd":["nonesuch"]}`,
	`"HostConfig":{"Sysctls":{"net.nonesuch":"1"}}`,
	`"HostConfig":{"Sysctls":{"kernel.nonesuch":"1"}}`,
	`"HostConfig":{"Ulimits":[{"Name":"nofile","Soft":9999999999,"Hard":9999999999}]}`,
	`"HostConfig":{"CapAdd":["NONESUCH"]}`,
	`"HostConfig":{"SecurityOpt":["nonesuch"]}`,
	`"HostConfig":{"SecurityOpt":["seccomp={"]}`,
	`"HostConfig":{"CpuRealtimeRuntime":999999999}`,
	`"HostConfig":{"CpusetCpus":"999"}`,
	`"HostConfig":{"Devices":[{"PathOnHost":"/etc/passwd","PathInContainer":"/x","CgroupPermissions":"r"}]}`,
	`"HostConfig":{"DeviceRequests":[{"Driver":"cdi","DeviceIDs":["example.com/none=such"]}]}`,
	`"HostConfig":{"Runtime":"nonesuch"}`,
	`"HostConfig":{"Runtime":"io.containerd.nonesuch.v1"}`,
	`"ExposedPorts":{"80/tcp":{}},"HostConfig":{"PortBindings":{"80/tcp":[{"HostIp":"192.0.2.1","HostPort":"80"}]}}`,
	`"HostConfig":{"NetworkMode":"nonesuch"}`,
	`"HostConfig":{"NetworkMode":"container:STOPPED"}`,
	`"HostConfig":{"PidMode":"container:STOPPED"}`,
	`"HostConfig":{"IpcMode":"container:STOPPED"}`,
	`"HostConfig":{"Links":["STOPPED:x"]}`,
	`"HostConfig":{"Binds":["/etc/passwd:/etc"]}`,
	`"HostConfig":{"Binds":["/proc/nonesuch:/x"]}`,
	`"HostConfig":{"Tmpfs":{"/x":"size=nonsense"}}`,
	`"HostConfig":{"Mounts":[{"Type":"volume","Source":"STOPPED","Target":"/x",` +
		`"VolumeOptions":{"DriverConfig":{"Options":{"type":"nonesuch","device":"/x"}}}}]}`,
	`"Hostname":"` + strings.Repeat("x", 300) + `"`, `"Env":["A=\u0000"]`, `"Env":["=x"]`, `"StopSignal":"nonesuch"`,
	`"NetworkingConfig":{"EndpointsConfig":{"bridge":{"IPAMConfig":{"LinkLocalIPs":["10.0.0.1"]}}}}`,
	`"HostConfig":{"CpuShares":1}`,
	`"HostConfig":{"CpuShares":99999999}`,
	`"HostConfig":{"CpusetMems":"99"}`,
	`"HostConfig":{"BlkioDeviceReadBps":[{"Path":"/dev/nonesuch","Rate":1}]}`,
	`"HostConfig":{"BlkioDeviceReadBps":[{"Path":"/dev/null","Rate":1}]}`,
	`"HostConfig":{"DeviceCgroupRules":["nonsense"]}`,
	`"HostConfig":{"ExtraHosts":["a:nonsense"]}`,
	`"HostConfig":{"Ulimits":[{"Name":"nonesuch","Soft":1,"Hard":1}]}`,
	`"HostConfig":{"SecurityOpt":["no-new-privileges=nonsense"]}`,
	`"HostConfig":{"VolumesFrom":["nonesuch"]}`,
	`"HostConfig":{"Tmpfs":{"/x":"nonsense"}}`,
	`"HostConfig":{"Tmpfs":{"/proc":""}}`,
	`"HostConfig":{"Binds":["/etc/passwd:/x/y","/etc/passwd:/x"]}`,
	`"HostConfig":{"Mounts":[{"Type":"volume","Target":"/bin/sh"}]}`,
	`"ExposedPorts":{"80/xyz":{}},"HostConfig":{"PortBindings":{"80/xyz":[{"HostPort":"80"}]}}`,
	`"ExposedPorts":{"80/tcp":{}},"HostConfig":{"PortBindings":{"80/tcp":[{"HostIp":"nonsense","HostPort":"99999"}]}}`,
	`"HostConfig":{"LogConfig":{"Type":"json-file","Config":{"max-size":"nonsense"}}}`,
}

// badForSome are refused by some engine versions, and run by others.
var badForSome = []string{
	`"NetworkingConfig":{"EndpointsConfig":{"bridge":{"DriverOpts":` +
		`{"com.docker.network.endpoint.sysctls":"net.ipv4.conf.IFNAME.nonesuch=1"}}}}`,
	`"NetworkingConfig":{"EndpointsConfig":{"bridge":{"DriverOpts":{"com.docker.network.endpoint.ifname":"lo"}}}}`,
	`"HostConfig":{"Dns":["nonsense"]}`,
	`"HostConfig":{"Mounts":[{"Type":"volume","Target":"/x","VolumeOptions":{"Subpath":"nonesuch"}}]}`,
}

// Shoal decides from an error's wording whether the request or the node is at fault, so every engine is tested.
func TestBadRequestsAreNotBlamedOnTheNode(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		t.Parallel()
		api, err := h.Client()
		check(t, err)
		defer api.Close()
		stopped := d.name("stopped")
		d.run("create", "--name", stopped, on(h), busybox)
		for _, members := range slices.Concat(badRequests, badForSome) {
			request := container.CreateRequest{Config: &container.Config{Image: busybox, Cmd: []string{"true"}}}
			check(t, json.Unmarshal([]byte("{"+strings.ReplaceAll(members, "STOPPED", stopped)+"}"), &request))
			created, err := api.ContainerCreate(t.Context(), request.Config, request.HostConfig,
				request.NetworkingConfig, nil, "")
			if err == nil {
				err = api.ContainerStart(t.Context(), created.ID, container.StartOptions{})
				check(t, api.ContainerRemove(t.Context(), created.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}))
			}
			if err == nil && !slices.Contains(badForSome, members) {
				t.Errorf("%s has run", members)
			} else if err != nil &&
				engine.BlameFor(&engine.RefusalError{Status: errhttp.ToHTTP(err), Message: err.Error()}) >= engine.BlameUnclear {
				t.Errorf("%s counts against the node: %v", members, err)
			}
		}
		check(t, api.VolumeRemove(t.Context(), stopped, true))
	})
}

func TestNodeWithoutItsBridgeIsPassedOver(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Classic})
	d, broken := c.client(t), c.Hosts[0]
	check(t, broken.Command(t.Context(), "ip", "link", "del", "docker0").Run())
	run := []string{"run", "--rm", "-e", "constraint:node==~" + broken.Name, busybox, "true"}
	for range 2 {
		contains(t, d.refused(run...), "docker0")
	}
	equal(t, "the status", c.node(t, broken).Rows["Status"], "Failing")
	d.run(run...)
}
