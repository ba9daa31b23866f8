package scheduler

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// busyNodes returns nodes in three zones, with thirty containers each.
func busyNodes(count int) []*node.Node {
	nodes := newNodes(count)
	for i, n := range nodes {
		n.Labels = map[string]string{"zone": "z" + strconv.Itoa(i%3), "ostype": "linux", "storagedriver": "overlay2"}
		n.Platforms = []node.Platform{{OS: "linux", Architecture: "amd64"}}
		n.APIVersion = "1.44"
		for j := range 30 {
			c := using(64*mib, uint16(9000+j))
			c.ID = fmt.Sprintf("%064x", i*30+j)
			c.Name = fmt.Sprintf("app-%d-%d", i, j)
			c.Labels = map[string]string{"com.docker.swarm.id": c.ID, "app": "app" + strconv.Itoa(j)}
			n.Add(&c)
		}
	}
	return nodes
}

func demandingRequest(tb testing.TB) *node.Request {
	return &node.Request{
		Container:   using(64*mib, 80),
		Constraints: nodetest.Expressions(tb, "zone==z1"),
		Affinities:  nodetest.Expressions(tb, "container!=web*", "app!=~web"),
		Platform:    node.Platform{OS: "linux"},
		APIVersion:  "1.41",
	}
}

func TestAllocationsDoNotGrowWithTheCluster(t *testing.T) {
	// The smaller cluster already fills a decision's list of verdicts.
	req, few, many := demandingRequest(t), busyNodes(3*keptVerdicts), busyNodes(300)
	for _, name := range strategy.Names() {
		s := newScheduler(t, Config{Strategy: name})
		// The least of many runs, because under the race detector a sync.Pool drops
		// one item in four.
		allocations := func(nodes []*node.Node) float64 {
			least := math.Inf(1)
			for range 20 {
				least = min(least, testing.AllocsPerRun(1, func() { winner(s, req, nodes) }))
			}
			return least
		}
		if small, large := allocations(few), allocations(many); large > small {
			t.Errorf("%s allocates %v times for %d nodes and %v times for %d", name, small, len(few), large, len(many))
		}
	}
}

// BenchmarkSchedule places a container and takes it away again, so that a node has always
// changed. A request is "new" if the fleet remembers none like it.
func BenchmarkSchedule(b *testing.B) {
	for _, size := range []int{100, 1000, 10_000} {
		nodes := busyNodes(size)
		fleet := fleetOf(nodes)
		run := func(name string, config Config, req *node.Request, growth int64) {
			b.Run(fmt.Sprintf("nodes=%d/%s", size, name), func(b *testing.B) {
				s := newScheduler(b, config)
				b.ReportAllocs()
				for b.Loop() {
					req.Resources.Memory += growth
					d, err := s.NewAttempt().DecideIn(req, fleet)
					if err != nil {
						b.Fatal(err)
					}
					d.Node.Add(&d.Container)
					d.Node.Remove(&d.Container)
					fleet.Changed(d.Node)
				}
			})
		}
		for _, name := range strategy.Names() {
			run(name, Config{Strategy: name}, &node.Request{Container: using(64 * mib)}, 0)
		}
		run("new", Config{}, &node.Request{Container: using(64 * mib)}, 1)
		run("demanding", Config{}, demandingRequest(b), 0)
	}
}
