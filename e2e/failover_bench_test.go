package e2e

import (
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// Each run of these has a new cluster. Run them without -race:
//
//	go test ./e2e -run '^$' -bench Lost -benchtime 1x -count 5 -timeout 30m

var threeEngines = []lab.HostSpec{{Engine: lab.Classic}, {Engine: lab.Classic}, {Engine: lab.Containerd}}

// runsOnce begins a benchmark that uses up its cluster, and reports figures of its own.
func runsOnce(b *testing.B) {
	b.Helper()
	if b.N > 1 {
		b.Fatal("a cluster is good for one run: give -benchtime 1x, and repeat with -count")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLostHost times the start of a replacement after a host is cut off, and the end of the
// original after it is back. Both times come from the engines.
func BenchmarkLostHost(b *testing.B) {
	runsOnce(b)
	c := startLab(b, threeEngines...)
	c.form(b)
	d, lost, target := c.client(b), c.Hosts[0], c.Hosts[1]
	original := d.idle("--name=web", reschedulable, preferring(lost), "--env=constraint:node!="+c.Hosts[2].Name)
	d.awaitRunning("web", lost)

	cut := time.Now()
	check(b, lost.Cut(b.Context()))
	d.awaitRunning("web", target)
	b.ReportMetric(d.direct(target).timeOf("web", "StartedAt").Sub(cut).Seconds(), "s-to-replace")

	healed := time.Now()
	check(b, lost.Heal(b.Context()))
	await.Equal(b, "the original", "exited", func() string {
		return d.direct(lost).inspect(original, "{{.State.Status}}")
	})
	b.ReportMetric(d.direct(lost).timeOf(original, "FinishedAt").Sub(healed).Seconds(), "s-to-one-copy")
}

// BenchmarkLostPrimary times a whole docker run through a replica, from the primary's death.
func BenchmarkLostPrimary(b *testing.B) {
	runsOnce(b)
	c := newTrio(b, startLab(b, threeEngines...))
	primary, _, d := c.roles()

	killed := time.Now()
	c.managers[primary].Kill()
	d.run("run", "--rm", busybox, "true")
	b.ReportMetric(time.Since(killed).Seconds(), "s")
}
