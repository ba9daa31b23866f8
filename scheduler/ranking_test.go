package scheduler

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// shareOut places so many of a request, and returns how many each node got.
func shareOut(t *testing.T, s *Scheduler, req *node.Request, count int, nodes []*node.Node) []int {
	t.Helper()
	got := make([]int, len(nodes))
	for range count {
		got[slices.Index(nodes, placeOn(t, s, req, nodes).Node)]++
	}
	return got
}

func TestContainersWithNoLimits(t *testing.T) {
	measure := func(n *node.Node, cpu, memory float64) { n.SetLoad(node.Reading{CPU: cpu, Memory: memory}) }
	for _, tc := range []struct {
		name            string
		change          func(n1, n2 *node.Node)
		count           int
		spread, binpack []int
	}{
		{"equal nodes", func(_, _ *node.Node) {}, 20, []int{10, 10}, []int{18, 2}},
		{"more than fit", func(_, _ *node.Node) {}, 60, []int{30, 30}, []int{30, 30}},
		{
			"exited containers do not count",
			func(_, n2 *node.Node) {
				for range 8 {
					n2.Add(&node.Container{Released: true})
				}
			},
			6,
			[]int{3, 3},
			[]int{6, 0},
		},
		{
			"size counts",
			func(_, n2 *node.Node) { n2.Capacity = node.Resources{NanoCPUs: 128 * cpu, Memory: 128 * gib} },
			66,
			[]int{2, 64},
			[]int{18, 48},
		},
		{"reserved memory counts", func(n1, _ *node.Node) { n1.Add(new(using(3 * gib))) }, 10, []int{0, 10}, []int{3, 7}},
		{"used memory counts", func(n1, _ *node.Node) { measure(n1, 0, 0.75) }, 10, []int{0, 10}, []int{3, 7}},
		{"used CPU counts in spreading", func(n1, _ *node.Node) { measure(n1, 1, 0) }, 10, []int{0, 10}, []int{10, 0}},
		{
			"noise does not",
			func(n1, n2 *node.Node) { measure(n1, 0.12, 0.12); measure(n2, 0.02, 0.02) },
			10,
			[]int{5, 5},
			[]int{10, 0},
		},
		{
			"a container that has left hides no burst",
			func(n1, _ *node.Node) {
				large := node.Container{Resources: node.Resources{NanoCPUs: 3 * cpu, Memory: 3 * gib}}
				n1.Add(&large)
				measure(n1, 0, 0.75)
				n1.Remove(&large)
			},
			10,
			[]int{0, 10},
			[]int{3, 7},
		},
	} {
		for name, want := range map[string][]int{"spread": tc.spread, "binpack": tc.binpack} {
			nodes := nodetest.Nodes(2)
			tc.change(nodes[0], nodes[1])
			got := shareOut(t, newScheduler(t, Config{Strategy: name}), &node.Request{}, tc.count, nodes)
			if !slices.Equal(got, want) {
				t.Errorf("%s: under %s the nodes got %v, want %v", tc.name, name, got, want)
			}
		}
	}
}

func TestUnsoundNodeIsPassedOverUnderEveryStrategy(t *testing.T) {
	for trouble, afflict := range map[string]func(*node.Node){
		"a failed call":   func(n *node.Node) { n.Health = 67 },
		"memory used up":  func(n *node.Node) { n.SetLoad(node.Reading{Memory: 0.95}) },
		"memory reserved": func(n *node.Node) { n.Add(new(using(3900 * mib))) },
	} {
		for _, name := range strategy.Names() {
			nodes := nodetest.Nodes(3)
			afflict(nodes[0])
			s := newScheduler(t, Config{Strategy: name})
			if got := shareOut(t, s, &node.Request{}, 8, nodes); got[0] > 0 {
				t.Errorf("under %s the nodes got %v, though the first has %s", name, got, trouble)
			}
			wishful := &node.Request{Constraints: nodetest.Expressions(t, "node==~n1")}
			if got := winner(s, wishful, nodes); got == "n1" != (trouble == "memory reserved") {
				t.Errorf("under %s a wish for a node with %s led to %s", name, trouble, got)
			}
			if got := winner(s, &node.Request{}, nodes[:1]); got != "n1" {
				t.Errorf("under %s a node with %s is refused, though there is no other", name, trouble)
			}
		}
	}
}

func TestNodeThatHasLostSetsNoStandardOfLoad(t *testing.T) {
	nodes := nodetest.Nodes(3)
	nodes[0].SetLoad(node.Reading{CPU: 0.28})
	nodes[1].SetLoad(node.Reading{CPU: 0.38})
	nodes[2].Health = 67
	if got := shareOut(t, newScheduler(t, Config{}), &node.Request{}, 10, nodes); !slices.Equal(got, []int{5, 5, 0}) {
		t.Errorf("the nodes got %v, want 5, 5 and 0", got)
	}
}

func TestRandomIsUniformAmongSoundNodes(t *testing.T) {
	s := newScheduler(t, Config{Strategy: "random", CustomStrategies: []strategy.Priority{strategy.Random(1)}})
	nodes, wins := nodetest.Nodes(4), map[string]int{}
	nodes[0].Health = 67
	nodes[1].GPUs = nodetest.GPUs(4)
	nodes[2].Add(new(using(2 * gib)))
	for range 3000 {
		wins[winner(s, &node.Request{Container: using(2 * gib)}, nodes)]++
	}
	if wins["n1"] > 0 || min(wins["n2"], wins["n3"], wins["n4"]) < 900 {
		t.Errorf("the wins are %v, want about 1000 for each but n1", wins)
	}
}

func TestSmallWeightMakesAWishPartOfTheSum(t *testing.T) {
	for weight, want := range map[float64]string{0: "n2", 0.1: "n2", 1: "n1", 1000: "n1"} {
		s := newScheduler(t, Config{Priorities: []WeightedPriority{
			weighted("soft-expressions", weight), scoring("mine", 1, map[string]float64{"n2": 50}),
		}})
		req := &node.Request{Constraints: nodetest.Expressions(t, "node==~n1")}
		if got := winner(s, req, nodetest.Nodes(2)); got != want {
			t.Errorf("at weight %v chose %s, want %s", weight, got, want)
		}
	}
}

func TestNoWeightMakesUpForAnEarlierTier(t *testing.T) {
	s := newScheduler(t, Config{Priorities: []WeightedPriority{
		scoring("heavy", maxWeight, map[string]float64{"n1": 1e9}),
		inTier(strategy.Locality, scoring("early", 0.001, map[string]float64{"n2": 0.001})),
	}})
	if got := winner(s, &node.Request{}, nodetest.Nodes(2)); got != "n2" {
		t.Errorf("chose %s, want n2", got)
	}
}
