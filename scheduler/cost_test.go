package scheduler

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// busyNodes returns nodes in three zones, with thirty containers each.
func busyNodes(count int) []*node.Node {
	nodes := nodetest.Nodes(count)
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
		allocations := func(nodes []*node.Node) float64 {
			return testing.AllocsPerRun(20, func() { winner(s, req, nodes) })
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
		fleet := NewFleet(nodes...)
		run := func(name string, config Config, req *node.Request, growth int64) {
			b.Run(fmt.Sprintf("nodes=%d/%s", size, name), func(b *testing.B) {
				s := newScheduler(b, config)
				b.ReportAllocs()
				for b.Loop() {
					req.Resources.Memory += growth
					d, err := s.Decide(Query{Request: req, Fleet: fleet})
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
		run("unlimited", Config{}, &node.Request{}, 0)
		run("new", Config{}, &node.Request{Container: using(64 * mib)}, 1)
		run("demanding", Config{}, demandingRequest(b), 0)
	}
}

// BenchmarkScheduleGPUs keeps a fleet of four kinds of node about half full, with jobs of twenty shapes.
// Each turn ends one job and places another, and the scheduler learns from it.
func BenchmarkScheduleGPUs(b *testing.B) {
	for _, size := range []int{100, 1000, 10_000} {
		dice, s, fleet := rand.New(rand.NewPCG(1, 1)), newScheduler(b, Config{}), NewFleet(busyNodes(size)...)
		var running []*Decision
		job := func() node.Container {
			gpus, cpus := []int64{1, 1, 1, 1, 1, 2, 4, 8}[dice.IntN(8)], 2+2*dice.Int64N(5)
			resources := node.Resources{NanoCPUs: gpus * cpus * cpu, Memory: gpus * cpus * 4 * gib}
			return node.Container{Resources: resources, GPUs: node.GPUs{Count: int(gpus)}}
		}
		for i, n := range fleet.Nodes() {
			gpus := []int64{2, 4, 8, 8}[i%4]
			n.Capacity = node.Resources{NanoCPUs: (gpus*12 + int64(i%4)) * cpu, Memory: gpus * 64 * gib}
			n.GPUs = nodetest.GPUs(int(gpus))
			for range i / 4 % 4 {
				if c := job(); n.CanGrant(c.GPUs) {
					c.GPUs = n.Grant(c.GPUs)
					n.Add(&c)
					running = append(running, &Decision{Node: n, Container: c})
				}
			}
		}
		b.Run(fmt.Sprintf("nodes=%d", size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				req := &node.Request{Container: job()}
				d, err := s.Decide(Query{Request: req, Fleet: fleet})
				if err != nil {
					b.Fatal(err)
				}
				s.Observe(req)
				i := dice.IntN(len(running))
				ended := running[i]
				ended.Node.Remove(&ended.Container)
				fleet.Changed(ended.Node)
				d.Node.Add(&d.Container)
				fleet.Changed(d.Node)
				running[i] = d
			}
		})
	}
}
