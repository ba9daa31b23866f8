package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

var twoEngines = []lab.HostSpec{{Engine: lab.Old}, {Engine: lab.Containerd}}

func TestInfoAndVersion(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	contains(t, d.run("version", "--format", "{{range .Server.Components}}{{.Name}} {{end}}"), "Engine Shoal")
	contains(t, d.run("info"), "Strategy: spread", "Nodes: 3", "Status: Healthy", "zone=us")
	for _, h := range c.Hosts {
		equal(t, "version of "+h.Name, c.node(t, h).Rows["ServerVersion"],
			d.direct(h).run("version", "--format", "{{.Server.Version}}"))
	}
}

func TestNodesKeepTheirIdentities(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, h := c.client(t), c.Hosts[1]
	identities := func() (all []string) {
		for _, n := range c.nodes(t) {
			all = append(all, n.Name+" "+n.Rows["ID"])
		}
		return all
	}
	want, container := identities(), d.idle(on(h))
	stillTheSame := func(after string) {
		t.Helper()
		c.awaitHealthy(t, 2)
		equal(t, "nodes after "+after, identities(), want)
		equal(t, "exec after "+after, d.run("exec", container, "echo", "here"), "here")
	}

	stop(t, c.agents[h])
	c.awaitStatus(t, h, "Unhealthy")
	c.startAgent(t, h)
	stillTheSame("the agent's restart")

	c.agents[h].Kill()
	check(t, h.SetAddr(t.Context(), lab.Addr(99)))
	c.startAgent(t, h)
	await.Equal(t, "the node's address", h.Addr().String(), func() string {
		ip, _, _ := strings.Cut(c.node(t, h).Addr, ":")
		return ip
	})
	stillTheSame("a change of address")

	c.manager.Kill()
	c.startManager(t, c.Hub)
	stillTheSame("the manager's crash")
}

func TestCutHostGetsNoWorkUntilItIsBack(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, well, cut := c.client(t), c.Hosts[0], c.Hosts[1]
	stranded := d.idle(on(cut))

	check(t, cut.Cut(t.Context()))
	c.awaitStatus(t, cut, "Unhealthy")
	if c.node(t, cut).Rows["Error"] == "" {
		t.Error("the unhealthy node shows no error")
	}
	for range 2 {
		equal(t, "node", d.nodeOf(d.idle()), well.Name)
	}
	contains(t, d.refused("create", on(cut), busybox), "0/2 nodes fit")
	contains(t, d.refused("exec", stranded, "true"), cut.Name)
	d.direct(cut).run("rename", stranded, "renamed-meanwhile")

	check(t, cut.Heal(t.Context()))
	c.awaitStatus(t, cut, "Healthy")
	equal(t, "exec", d.run("exec", "renamed-meanwhile", "echo", "back"), "back")
	equal(t, "node", d.nodeOf(d.idle()), cut.Name)
}

func TestAgentlessEngines(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Old, TCP: true}, lab.HostSpec{Engine: lab.Containerd, TCP: true})
	discovery := "nodes://" + c.Hosts[0].TCPAddr() + "," + c.Hosts[1].TCPAddr()
	c.startManager(t, c.Hub, discovery)
	c.awaitHealthy(t, 2)

	listed, err := c.Hub.Output(t.Context(), shoal(t), "list", discovery)
	check(t, err)
	equal(t, "shoal list", lines(listed), []string{c.Hosts[0].TCPAddr(), c.Hosts[1].TCPAddr()})
	c.onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		equal(t, "docker run", d.pipe(strings.NewReader("hi"), "run", "-i", on(h), busybox, "cat"), result{Stdout: "hi"})
		equal(t, "containers on the engine", d.direct(h).ps("{{.State}}"), []string{"exited"})
	})
}

func TestWrongTokenDoesNotJoin(t *testing.T) {
	c := privateLab(t, twoEngines...)
	member, stranger := c.Hosts[0], c.Hosts[1]
	c.startManager(t, c.Hub)

	// A token that is well formed, but another cluster's.
	foreign, err := c.Hub.Output(t.Context(), shoal(t), "create", "--data-dir", t.TempDir(),
		"--advertise", c.Hub.Addr().String())
	check(t, err)
	_, err = lab.StartAgent(shoal(t), stranger, foreign)
	check(t, err)
	await.NoError(t, func() error {
		log, err := os.ReadFile(filepath.Join(stranger.Dir, "agent.log"))
		if err == nil && !strings.Contains(string(log), "token") {
			return fmt.Errorf("the agent does not blame its token:\n%s", log)
		}
		return err
	})

	c.startAgent(t, member)
	c.awaitStatus(t, member, "Healthy")
	equal(t, "nodes", len(c.nodes(t)), 1)
}
