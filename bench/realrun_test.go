package bench

import (
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// BenchmarkRealRun times `docker run --rm busybox true` through Shoal, and straight on the same
// engine. The manager follows the direct runs too, which may slow them, so a twin engine that no
// manager watches is timed as well.
func BenchmarkRealRun(b *testing.B) {
	c := newRealCluster(b, 2)
	node, twin := c.Hosts[0], c.Hosts[1]
	runOn := func(name, url string) *contender {
		run := func() { c.docker(b, url, "run", "--rm", "--pull=never", lab.Image, "true") }
		run() // warms caches and connections
		return &contender{name: name, try: func() time.Duration { return timeOf(run) }}
	}
	var cpu cpuMeter
	d := c.deploy(b, node)
	shoal := runOn("shoal", d.url)
	shoal.try = cpu.during(b, d, shoal.try)
	direct := runOn("direct", node.EngineURL())
	unwatched := runOn("unwatched", twin.EngineURL())

	compete(b, 60, shoal, direct, unwatched)
	b.ReportMetric(shoal.median()*1000, "shoal-ms")
	b.ReportMetric(direct.median()*1000, "direct-ms")
	b.ReportMetric(unwatched.median()*1000, "unwatched-ms")
	b.ReportMetric(cpu.millisecondsPerJob(), "shoal-cpu-ms")
	b.ReportMetric(shoal.median()/direct.median(), "of-direct")
	b.ReportMetric(shoal.median()/unwatched.median(), "of-unwatched")
}
