package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const deathFormat = `--format={{.Action}} {{.Actor.Attributes.exitCode}} on {{index .Actor.Attributes "node.name"}}`

// now is a value for --since and --until. All the lab's machines have one clock.
func now() string { return time.Now().Format(time.RFC3339Nano) }

func TestEventsAreMergedFilteredAndReplayed(t *testing.T) {
	c := sharedCluster(t)
	d, bystander := c.client(t), c.client(t)
	d.try("run", busybox, "sh", "-c", "exit 99")
	events := []string{"events", "--since", now(), d.mine(), "--filter=event=die", deathFormat}

	live := d.start(events...)
	bystander.run("run", busybox, "true")
	var want []string
	for i, h := range c.Hosts {
		d.try("run", on(h), busybox, "sh", "-c", fmt.Sprint("exit ", i))
		want = append(want, fmt.Sprintf("die %d on %s", i, h.Name))
		live.expect(want[i] + "\n")
	}
	equal(t, "live", lines(live.output()), want)

	until := now()
	d.try("run", busybox, "sh", "-c", "exit 98")
	equal(t, "replayed", lines(d.run(append(events, "--until", until)...)), want)
}

func TestEventsResumeAfterAnEngineRestart(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d, h := c.client(t), c.Hosts[0]
	survivor := d.idle("--name=survivor", "--restart=always")
	victim := d.idle()
	events := d.start("events", "--since", now(), "--format={{.Action}} {{.Actor.Attributes.name}}")
	d.run("create", "--name=before", busybox)
	events.expect("create before\n")

	h.Crash()
	c.awaitStatus(t, h, "Unhealthy")
	check(t, h.Boot(t.Context()))
	d.direct(h).run("create", "--name=after", busybox) // perhaps before the manager is back
	c.awaitStatus(t, h, "Healthy")

	events.expect("create after\n")
	counts := map[string]int{}
	for _, event := range lines(events.output()) {
		counts[event]++
	}
	for _, event := range []string{"create before", "start survivor", "create after"} {
		equal(t, "count of "+event, counts[event], 1)
	}
	contains(t, events.output(), "engine_disconnect")
	events.expect("engine_reconnect")
	equal(t, "running", d.ps("{{.ID}}", "--no-trunc", "--filter=status=running"), []string{survivor})
	equal(t, "exited", d.ps("{{.ID}}", "--no-trunc", "--filter=status=exited"), []string{victim})
}
