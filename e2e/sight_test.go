package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestWhatHappensOutOfSightIsNeitherMissedNorForgotten(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d, h := c.client(t), c.Hosts[0]
	d.idle("--name=db")
	events := d.start("events", "--since", now(), "--format={{.Action}} {{.Actor.Attributes.name}}")
	d.run("create", "--name=marker", busybox)
	events.expect("create marker\n")

	h.Crash()
	c.awaitStatus(t, h, "Unhealthy")
	check(t, h.Boot(t.Context()))
	events.expect("die db\n")

	h.Crash()
	c.manager.Kill()
	c.startManager(t, c.Hub)
	equal(t, "containers", sorted(d.ps("{{.Names}}", "--all")), []string{"db", "marker"})
	contains(t, d.refused("rm", "--force", "db"), h.Name)
}

func TestEngineWithASecondAgentCountsOnce(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d, h := c.client(t), c.Hosts[0]
	d.idle("--name=db")
	c.startAgent(t, h, "--data-dir", filepath.Join(h.Dir, "second"), "--gossip-port=7960", "--tls-port=7961")
	await.Equal(t, "the second agent's being turned away", true, func() bool {
		return strings.Contains(d.run("info"), "in the cluster already, as node "+h.Name)
	})
	equal(t, "containers", d.ps("{{.Names}}"), []string{"db"})
	equal(t, "volumes that the probe has left", d.direct(h).run("volume", "ls", "--quiet"), "")
}
