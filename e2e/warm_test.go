package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// warm runs shoal image warm with further variables, and returns its status and output.
func (c *cluster) warm(t *testing.T, env []string, args ...string) (int, string) {
	t.Helper()
	cmd := c.Hub.Command(t.Context(), shoal(t), append([]string{"image", "warm"}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	s := startSession(t, cmd)
	return s.wait(), s.output()
}

// holders returns the names of the hosts whose engines have an image.
func (d *client) holders(hosts []*lab.Host, image string) (names []string) {
	for _, h := range hosts {
		if d.direct(h).try("image", "inspect", image).Status == 0 {
			names = append(names, h.Name)
		}
	}
	return names
}

func TestWarmCopiesToTheNodesAskedFor(t *testing.T) {
	c := sharedCluster(t)
	d, env := c.client(t), []string{"DOCKER_HOST=" + c.manager.URL()}
	image := d.name("app")
	d.commitOn(c.Hosts[0], image, "warm")

	status, out := c.warm(t, env, image, "--constraint", "zone==us")
	equal(t, "status", status, 0)
	contains(t, out, "node-3: Copied")
	equal(t, "holders", d.holders(c.Hosts, image), []string{"node-1", "node-3"})

	status, out = c.warm(t, env, image, "--format", "json")
	equal(t, "status", status, 0)
	last := map[string]string{}
	for _, line := range lines(out) {
		var message struct{ ID, Status string }
		check(t, json.Unmarshal([]byte(line), &message))
		last[message.ID] = message.Status
	}
	equal(t, "last words", last, map[string]string{
		"node-1": "Already there", "node-2": "Copied", "node-3": "Already there",
	})
}

func TestWarmPullsWhatNoNodeHas(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	image := c.startRegistry(t) + "/" + d.name("app")

	status, out := c.warm(t, nil, "-H", d.host, image)
	equal(t, "status", status, 1)
	contains(t, out, "docker pull "+image)

	engine := d.direct(c.Hosts[1])
	engine.commitOn(c.Hosts[1], image, "pulled")
	engine.run("push", image)
	engine.run("rmi", image)
	await.Equal(t, "the status of an inspect", 1, func() int { return d.try("image", "inspect", image).Status })
	// The pull goes to the containerd store, which cannot save an image that
	// shares a layer with a loaded one.
	contains(t, d.refused("create", "--pull=never", on(c.Hosts[2]), image), "No such image")
	status, out = c.warm(t, nil, "-H", d.host, image)
	equal(t, "status after\n"+out, status, 0)
	equal(t, "holders", d.holders(c.Hosts, image), []string{"node-1", "node-2", "node-3"})
}

func TestWarmFindsTheManagerAsDockerDoes(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Old})
	tls, tcp := tlsFlags(t, c.Hub.Addr()), "tcp://"+c.Hub.Addr().String()+":2376"
	c.form(t, append([]string{"-H", tcp}, tls...)...)
	d := c.client(t)
	d.run("context", "create", "secure", fmt.Sprintf("--docker=host=%s,ca=%s,cert=%s,key=%s", tcp, tls[2], tls[4], tls[6]))

	status, out := c.warm(t, []string{"DOCKER_CONTEXT=secure"}, busybox)
	equal(t, "status", status, 0)
	contains(t, out, "node-1: Already there")

	status, out = c.warm(t, []string{"DOCKER_CONTEXT=secure", "DOCKER_HOST=" + c.Hosts[0].EngineURL()}, busybox)
	equal(t, "status", status, 1)
	contains(t, out, "(DOCKER_HOST) is a plain Docker engine")
}
