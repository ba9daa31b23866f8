package scheduler

import (
	"slices"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// visitor finds out which nodes a decision looks at.
type visitor struct {
	*testing.T
	scheduler *Scheduler
	fleet     *Fleet
}

func (v visitor) expect(key string, want ...*node.Node) {
	v.Helper()
	var visited []*node.Node
	req := &node.Request{Requirements: []node.Requirement{{Key: key, Met: func(n *node.Node) bool {
		visited = append(visited, n)
		return true
	}}}}
	if _, err := v.scheduler.Decide(Query{Request: req, Fleet: v.fleet}); err != nil {
		v.Fatal(err)
	}
	if !slices.Equal(visited, want) {
		v.Errorf("asking %q visited %v, want %v", key, namesOf(visited), namesOf(want))
	}
}

func TestFleetVisitsOnlyWhatItCannotRemember(t *testing.T) {
	nodes := nodetest.Nodes(4)
	v := visitor{t, newScheduler(t, Config{}), NewFleet(nodes[:3]...)}
	v.expect("a", nodes[:3]...)
	v.expect("a")
	v.expect("b", nodes[:3]...)
	v.expect("", nodes[:3]...)
	v.expect("", nodes[:3]...)

	v.fleet.Changed(nodes[1])
	v.fleet.Add(nodes[3])
	v.expect("a", nodes[1], nodes[3])
	v.expect("b", nodes[1], nodes[3])

	v.fleet.Remove(nodes[0])
	v.expect("a", nodes[1:]...)
	v.fleet.Changed(nodes[0])
	v.fleet.Changed(nodes[2])
	v.expect("a", nodes[2])

	v.scheduler = newScheduler(t, Config{})
	v.expect("a", nodes[1:]...)
}

func TestFleetForgetsTheQuestionThatWasAskedLongestAgo(t *testing.T) {
	nodes := nodetest.Nodes(2)
	v := visitor{t, newScheduler(t, Config{}), NewFleet(nodes...)}
	v.expect("often", nodes...)
	v.expect("once", nodes...)
	for i := range maxCached {
		v.expect(strconv.Itoa(i), nodes...)
		v.expect("often")
	}
	v.expect("once", nodes...)
}
