package e2e

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/lab"
)

// Whose fault a failure is goes by the engines' words, so each engine has to be heard.
func TestBadRequestsDoNotCountAgainstANode(t *testing.T) {
	c := privateCluster(t, mixedEngines...)
	c.onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		d.run("create", "--name", d.name("stopped"), on(h), busybox)
		// Two in a row would make the node a failing one, and nothing succeeds between these.
		for _, flags := range []string{
			"--entrypoint=nonesuch", "--entrypoint=/etc", "--entrypoint=/" + strings.Repeat("x", 300),
			"--user=nonesuch", "--group-add=nonesuch", "--user=99999999999", "--workdir=/bin/sh/x",
			"--sysctl=net.nonesuch=1", "--sysctl=kernel.nonesuch=1", "--ulimit=nofile=9999999999", "--ulimit=nofile=1", "--cap-add=NONESUCH",
			"--device=/etc/passwd", "--device=example.com/none=such", "--runtime=nonesuch", "--runtime=io.containerd.nonesuch.v1",
			"--publish=192.0.2.1:80:80", "--network=nonesuch", "--network=container:" + d.name("stopped"),
			"--pid=container:" + d.name("stopped"), "--ipc=container:" + d.name("stopped"), "--link=" + d.name("stopped") + ":x",
			"--volume=/etc/passwd:/etc", "--volume=/etc:/bin/sh", "--volume=/proc/nonesuch:/x", "--tmpfs=/x:size=nonsense",
			"--mount=dst=/x,volume-opt=type=nonesuch,volume-opt=device=none", "--log-opt=max-size=nonsense", "--log-driver=nonesuch",
			"--cpu-rt-runtime=999999999", "--cpuset-cpus=999", "--storage-opt=size=1",
		} {
			for range 2 {
				said := d.try("run", "--rm", on(h), flags, busybox, "true")
				if got := c.node(t, h).Status; got != "Healthy" {
					t.Errorf("the node is %s after %s: %v", got, flags, said)
					d.run("run", "--rm", on(h), busybox, "true")
				}
			}
		}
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
	equal(t, "the status", c.node(t, broken).Status, "Failing")
	d.run(run...)
}
