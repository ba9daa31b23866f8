package e2e

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestNothingRunsTwice(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, old, recent := c.client(t), c.Hosts[0], c.Hosts[1]
	onOld, onRecent := d.direct(old), d.direct(recent)

	// All three exit with 0 during a drain, but only the job does so of its own accord.
	const server = "trap 'exit 0' TERM; while sleep 0.1; do :; done"
	d.detach(server, "--name=server", "--stop-timeout=30", reschedulable, preferring(old))
	d.detach(server, "--name=wrapped", "--stop-timeout=30", "--init", reschedulable, preferring(old))
	job := d.detach("until [ -e /done ]; do sleep 0.1; done; sleep 1; echo finished", "--name=job",
		"--stop-timeout=30", reschedulable, preferring(old))
	d.run("node", "update", "--availability=drain", old.Name)
	await.Equal(t, "whether the job is being moved", true, func() bool {
		return onRecent.run("ps", "-aq", "--filter=name=^job$") != ""
	})
	onOld.run("exec", job, "touch", "/done")
	d.awaitInspect(job, `{{index .Config.Labels "shoal.node"}} {{.State.Status}} {{.State.ExitCode}}`,
		recent.Name+" exited 0")
	equal(t, "the job's log", d.run("logs", job), "finished")
	d.awaitRunning("server", recent)
	d.awaitRunning("wrapped", recent)
	equal(t, "the job's replacement", onRecent.inspect("job", "{{.State.Status}}"), "created")
	d.run("node", "update", "--availability=active", old.Name)

	// A host without an agent kills nothing when it falls silent, so silence proves nothing.
	single := d.idle("--name=single", reschedulable, fenced, preferring(old))
	stop(t, c.agents[old])
	check(t, old.Cut(t.Context()))
	d.awaitHeld("no agent there could stop it")
	check(t, old.Heal(t.Context()))
	c.startAgent(t, old)
	equal(t, "the fenced container", d.awaitRunning("single", old), single)
	await.Equal(t, "whether it is unguarded", false, func() bool {
		return strings.Contains(d.call("GET", "/shoal/v1/store", "", nil).finish().Body, "unguarded")
	})

	// An agent can kill a container without its engine.
	check(t, old.PauseEngine(t.Context()))
	check(t, old.Cut(t.Context()))
	d.awaitRunning("single", recent)
	check(t, old.ResumeEngine(t.Context()))
	onOld.awaitInspect(single, "{{.State.Status}}", "exited")
	if gap := onRecent.timeOf("single", "StartedAt").Sub(onOld.timeOf(single, "FinishedAt")); gap <= 0 {
		t.Errorf("two copies of a fenced container ran for %s", -gap)
	}
}
