package scheduler

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const (
	cpu = 1_000_000_000
	mib = 1 << 20
	gib = 1 << 30
)

func newScheduler(tb testing.TB, config Config) *Scheduler {
	tb.Helper()
	s, err := New(config)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func using(memory int64, ports ...uint16) node.Container {
	c := node.Container{Resources: node.Resources{Memory: memory}}
	for _, port := range ports {
		c.Ports = append(c.Ports, node.Port{Protocol: "tcp", First: port, Last: port})
	}
	return c
}

// winner returns the name of the chosen node, or "" if none fits.
func winner(s *Scheduler, req *node.Request, nodes []*node.Node) string {
	d, err := s.Schedule(context.Background(), req, nodes)
	if err != nil {
		return ""
	}
	return d.Node.Name
}

func decide(t *testing.T, s *Scheduler, req *node.Request, nodes []*node.Node) *Decision {
	t.Helper()
	d, err := s.Schedule(t.Context(), req, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// placeOn decides, and adds the container to the chosen node.
func placeOn(t *testing.T, s *Scheduler, req *node.Request, nodes []*node.Node) *Decision {
	t.Helper()
	d := decide(t, s, req, nodes)
	d.Node.Add(&d.Container)
	return d
}

func TestConfig(t *testing.T) {
	s := newScheduler(t, Config{})
	const want = "spread[health port containerslots dependency affinity constraint whitelist]"
	if got := fmt.Sprint(s.Strategy(), s.Filters()); got != want {
		t.Errorf("the defaults are %s, want %s", got, want)
	}
	s = newScheduler(t, Config{Strategy: "binpacking", Filters: []string{"port", "health", "port"}})
	if got, want := fmt.Sprint(s.Strategy(), s.Filters()), "binpack[port health]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, config := range []Config{{Strategy: "best"}, {Filters: []string{"best"}}} {
		if _, err := New(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

// The comments give each node's percent of CPU + percent of memory after the
// request, at 5% overcommit. A resource that is not requested counts as 100.
func TestClassicSwarmsWinners(t *testing.T) {
	type machine struct {
		usedCPUs, cpus, usedGiB, gib int64
		moreContainers, lostHealth   int
	}
	for _, tc := range []struct {
		name            string
		n1, n2          machine
		want            node.Resources
		spread, binpack string
	}{
		{
			name:   "the container count breaks a tie",
			n1:     machine{gib: 4, moreContainers: 2}, // 100 + 1/4.2 = 123
			n2:     machine{gib: 4},                    // the same
			want:   node.Resources{Memory: gib},
			spread: "n2", binpack: "n1",
		},
		{
			name:   "the share counts, not the amount",
			n1:     machine{usedGiB: 1, gib: 4}, // 100 + 2/4.2 = 147
			n2:     machine{usedGiB: 2, gib: 8}, // 100 + 3/8.4 = 135
			want:   node.Resources{Memory: gib},
			spread: "n2", binpack: "n1",
		},
		{
			name:   "CPU and memory add up",
			n1:     machine{usedCPUs: 1, cpus: 2, gib: 8}, // 2/2 + 1/8.4 = 111
			n2:     machine{cpus: 4, usedGiB: 2, gib: 4},  // 1/4 + 3/4.2 = 96
			want:   node.Resources{NanoCPUs: cpu, Memory: gib},
			spread: "n2", binpack: "n1",
		},
		{
			name:   "health outweighs usage",
			n1:     machine{gib: 4, lostHealth: 33}, // 100 + 1/4.2 = 123, and 330 against it
			n2:     machine{usedGiB: 3, gib: 4},     // 100 + 4/4.2 = 195
			want:   node.Resources{Memory: gib},
			spread: "n2", binpack: "n2",
		},
		{
			name:   "overcommit makes room in memory",
			n1:     machine{gib: 2},             // 2.05/2.1 fits
			n2:     machine{usedGiB: 3, gib: 4}, // 5.05/4.2 does not
			want:   node.Resources{Memory: 2100 * mib},
			spread: "n1", binpack: "n1",
		},
		{
			name: "too small or too full",
			n1:   machine{cpus: 2},              // 3/2
			n2:   machine{usedCPUs: 2, cpus: 4}, // 5/4
			want: node.Resources{NanoCPUs: 3 * cpu},
		},
		{
			name:   "overcommit adds only whole CPUs",
			n1:     machine{usedCPUs: 20, cpus: 20}, // 21/21 fits
			n2:     machine{usedCPUs: 4, cpus: 4},   // 5/4 does not
			want:   node.Resources{NanoCPUs: cpu},
			spread: "n1", binpack: "n1",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			nodes := nodetest.Nodes(2)
			for i, m := range []machine{tc.n1, tc.n2} {
				nodes[i].Health -= m.lostHealth
				nodes[i].Capacity = node.Resources{NanoCPUs: m.cpus * cpu, Memory: m.gib * gib}.Overcommit(0.05)
				nodes[i].Add(&node.Container{Resources: node.Resources{NanoCPUs: m.usedCPUs * cpu, Memory: m.usedGiB * gib}})
				for range m.moreContainers {
					nodes[i].Add(&node.Container{})
				}
			}
			req := &node.Request{Container: node.Container{Resources: tc.want}}
			for name, want := range map[string]string{"spread": tc.spread, "binpack": tc.binpack} {
				for _, classic := range []bool{false, true} {
					s := newScheduler(t, Config{Strategy: name, Classic: classic})
					// Twice, so that a tie cannot pass for a win.
					if got := winner(s, req, nodes) + winner(s, req, nodes); got != want+want {
						t.Errorf("%s chose %q with Classic %t, want %q twice", name, got, classic, want)
					}
				}
			}
		})
	}
}

func TestEveryStrategyFillsTheClusterExactly(t *testing.T) {
	for _, name := range strategy.Names() {
		s, nodes := newScheduler(t, Config{Strategy: name}), nodetest.Nodes(3)
		req := &node.Request{Container: using(gib)}
		for i := range 12 {
			d, err := s.Schedule(t.Context(), req, nodes)
			if err != nil {
				t.Fatalf("%s, request %d: %v", name, i, err)
			}
			d.Node.Add(&d.Container)
		}
		if got := winner(s, &node.Request{Container: using(1)}, nodes); got != "" {
			t.Errorf("%s overbooked %s", name, got)
		}
	}
}

func TestPrecedenceOfPriorities(t *testing.T) {
	// The strategy likes n1 best and n3 least. Only n2 never had port 80.
	nodes := nodetest.Nodes(3)
	nodes[1].Add(new(using(gib)))
	nodes[0].Labels = map[string]string{"zone": "eu"}
	nodes[2].Labels = map[string]string{"disk": "ssd", "gpu": "yes"}
	nodes[2].SetImages([]string{"redis"})
	exited := using(0, 80)
	exited.Released = true
	nodes[0].Add(&exited)
	nodes[2].Add(&exited)
	nodes[2].Add(new(using(3584 * mib)))

	for _, tc := range []struct {
		name    string
		filters []string
		req     node.Request
		want    string
	}{
		{name: "the strategy alone", want: "n1"},
		{name: "an exited container's port beats the strategy", req: node.Request{Container: using(0, 80)}, want: "n2"},
		{
			name: "a soft expression beats both",
			req:  node.Request{Container: using(0, 80), Constraints: nodetest.Expressions(t, "disk==~ssd")},
			want: "n3",
		},
		{name: "soft affinity", req: node.Request{Affinities: nodetest.Expressions(t, "image==~redis")}, want: "n3"},
		{name: "soft whitelist", req: node.Request{Whitelists: nodetest.Expressions(t, "node==~n2|n3")}, want: "n2"},
		{
			name: "one unmet wish does not cancel another",
			req:  node.Request{Constraints: nodetest.Expressions(t, "disk==~ssd", "zone==~mars")},
			want: "n3",
		},
		{
			name: "most wishes win",
			req:  node.Request{Constraints: nodetest.Expressions(t, "zone==~eu", "disk==~ssd", "gpu==~yes")},
			want: "n3",
		},
		{
			name: "the strategy decides between equal wishes",
			req:  node.Request{Constraints: nodetest.Expressions(t, "zone==~eu", "disk==~ssd")},
			want: "n1",
		},
		{
			name: "a wish yields to lack of room",
			req:  node.Request{Container: using(gib), Constraints: nodetest.Expressions(t, "disk==~ssd")},
			want: "n1",
		},
		{
			name:    "nothing counts for a filter that is off",
			filters: []string{},
			req: node.Request{
				Container:   using(0, 80),
				Constraints: nodetest.Expressions(t, "disk==~ssd", "zone==mars"),
				Affinities:  nodetest.Expressions(t, "image==~redis"),
				Whitelists:  nodetest.Expressions(t, "node==~n3"),
			},
			want: "n1",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := winner(newScheduler(t, Config{Filters: tc.filters}), &tc.req, nodes); got != tc.want {
				t.Errorf("chose %q, want %q", got, tc.want)
			}
		})
	}
}

func TestEqualNodesTakeTurns(t *testing.T) {
	// How many later placements a container outlives decides which nodes tie.
	for _, lifetime := range []int{0, 1, 2, 4, 30} {
		t.Run(fmt.Sprintf("lifetime %d", lifetime), func(t *testing.T) {
			s, nodes := newScheduler(t, Config{}), nodetest.Nodes(3)
			req, pinned := &node.Request{}, &node.Request{Constraints: nodetest.Expressions(t, "node==n1")}
			var chosen []*node.Node
			got := map[string]int{}
			for i := range 30 {
				n := placeOn(t, s, req, nodes).Node
				got[n.Name]++
				chosen = append(chosen, n)
				if i >= lifetime {
					chosen[i-lifetime].Remove(&req.Container)
				}
				winner(s, pinned, nodes) // must not disturb the rotation
			}
			if diff := cmp.Diff(map[string]int{"n1": 10, "n2": 10, "n3": 10}, got); diff != "" {
				t.Errorf("placements (-want +got):\n%s", diff)
			}
		})
	}
}

func TestConcurrentDecisionsMayShareNodes(t *testing.T) {
	s, nodes := newScheduler(t, Config{Strategy: "random"}), nodetest.Nodes(3)
	req := &node.Request{Container: using(gib, 80), Constraints: nodetest.Expressions(t, "node==/^n2/")}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if got := winner(s, req, nodes); got != "n2" {
				t.Errorf("chose %q, want n2", got)
			}
		})
	}
	wg.Wait()
}
