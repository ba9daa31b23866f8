package scheduler

import (
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// gpuNodes returns a node of 32 CPUs and 128 GiB for each number of GPUs.
func gpuNodes(gpus ...int) []*node.Node {
	nodes := nodetest.Nodes(len(gpus))
	for i, n := range nodes {
		n.Capacity, n.GPUs = node.Resources{NanoCPUs: 32 * cpu, Memory: 128 * gib}, nodetest.GPUs(gpus[i])
	}
	return nodes
}

func job(gpus int, cpus int64) *node.Request {
	return &node.Request{Container: node.Container{
		GPUs: node.GPUs{Count: gpus}, Resources: node.Resources{NanoCPUs: cpus * cpu},
	}}
}

func TestSmallGPUJobsLeaveWholeNodes(t *testing.T) {
	even, packing := []strategy.Priority{scoring("even", 1, nil).Priority}, weighted("gpu-packing", 1)
	for _, tc := range []struct {
		name   string
		config Config
		want   []int
	}{
		{"spread", Config{}, []int{4, 2, 0}},
		{"binpack", Config{Strategy: "binpack"}, []int{4, 2, 0}},
		{"turned off", Config{Priorities: []WeightedPriority{weighted("gpu-packing", 0)}}, []int{2, 2, 2}},
		{"named", Config{Strategy: "even", CustomStrategies: even, Priorities: []WeightedPriority{packing}}, []int{4, 2, 0}},
		{"a custom strategy", Config{Strategy: "even", CustomStrategies: even}, []int{2, 2, 2}},
		{"classic", Config{Classic: true}, []int{2, 2, 2}},
	} {
		for _, cpus := range []int64{0, 2} {
			if got := shareOut(t, newScheduler(t, tc.config), job(1, cpus), 6, gpuNodes(4, 4, 4)); !slices.Equal(got, tc.want) {
				t.Errorf("%s: of jobs with %d CPUs the nodes got %v, want %v", tc.name, cpus, got, tc.want)
			}
		}
	}
}

func TestJobWithNoGPUUsesAGPUNodeWhereItDoesNoHarm(t *testing.T) {
	for _, tc := range []struct {
		name        string
		cpus, count int
		want        []int
	}{
		{"small ones spread", 1, 8, []int{4, 4}},
		{"large ones would leave too little CPU for the GPUs", 16, 2, []int{0, 2}},
		{"which is better than a refusal", 16, 4, []int{2, 2}},
	} {
		got := shareOut(t, newScheduler(t, Config{}), job(0, int64(tc.cpus)), tc.count, gpuNodes(4, 0))
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: the nodes got %v, want %v", tc.name, got, tc.want)
		}
	}
}

// A job of one GPU fills best the node with two free, and so breaks the only pair. With jobs of two about, it
// takes one of the three that another node has free.
func TestMixOfJobsIsLearnt(t *testing.T) {
	pair := job(2, 0)
	for name, tc := range map[string]struct {
		teach func(*Scheduler, []*node.Node)
		want  string
	}{
		"nothing": {func(*Scheduler, []*node.Node) {}, "n1"},
		"from requests": {func(s *Scheduler, _ []*node.Node) {
			for range 20 {
				s.Observe(pair)
			}
		}, "n2"},
		"from exited containers": {func(_ *Scheduler, nodes []*node.Node) {
			for range 20 {
				nodes[0].Add(&node.Container{GPUs: pair.GPUs, Released: true})
			}
		}, "n2"},
		"and forgotten": {func(s *Scheduler, _ []*node.Node) {
			for range 20 {
				s.Observe(pair)
			}
			for range 20_000 {
				s.Observe(job(1, 0))
			}
		}, "n1"},
		"not from dry runs": {func(s *Scheduler, nodes []*node.Node) {
			for range 20 {
				dryRun(t, s, pair, nodes)
			}
		}, "n1"},
	} {
		s, nodes := newScheduler(t, Config{}), gpuNodes(8, 8)
		nodes[0].Add(&job(6, 0).Container)
		nodes[1].Add(&job(5, 0).Container)
		tc.teach(s, nodes)
		if got := winner(s, job(1, 0), nodes); got != tc.want {
			t.Errorf("%s: chose %s, want %s", name, got, tc.want)
		}
	}
}
