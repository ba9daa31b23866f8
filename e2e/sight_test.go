package e2e

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/lab"
)

// One cluster serves both, as each needs its only engine to crash.
func TestWhatHappensOutOfSightIsNeitherMissedNorForgotten(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d, h := c.client(t), c.Hosts[0]
	db := d.idle("--name=db")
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
	contains(t, d.refused("create", "--name=db", busybox), db, h.Name)
}
