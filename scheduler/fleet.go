package scheduler

import (
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// maxCached is how many different questions a Fleet caches the answers to. A question is the key of a
// priority, or the keys of a set of rules.
const maxCached = 128

// A Fleet is a list of nodes that caches the results of keyed rules and priorities for each node.
// A request like an earlier one then runs them only on the nodes that have changed since,
// and looks the other answers up. It gets the decision that running them on all would give.
//
// The zero value is empty. Whatever guards the nodes must guard their Fleet too.
type Fleet struct {
	nodes  []*node.Node
	places map[*node.Node]place // made when first needed

	askedBy *Scheduler   // a different scheduler may mean something else by the same keys
	cache   []cacheEntry // the most recently used first
}

// A place is a node's index in its Fleet.
type place int32

type cacheEntry struct {
	question string
	answers  answers
}

// answers are those of all nodes to one question, by place. NaN stands for one that is not known.
type answers []float64

func (a answers) has(at place) bool { return !math.IsNaN(a[at]) }

// NewFleet returns a fleet of the nodes, in their order.
func NewFleet(nodes ...*node.Node) *Fleet { return &Fleet{nodes: slices.Clone(nodes)} }

// Nodes returns the nodes in the order of their addition. The result is for reading only.
func (f *Fleet) Nodes() []*node.Node { return f.nodes }

// Add appends a node.
func (f *Fleet) Add(n *node.Node) {
	if f.places != nil {
		f.places[n] = place(len(f.nodes))
	}
	f.nodes = append(f.nodes, n)
	for i := range f.cache {
		f.cache[i].answers = append(f.cache[i].answers, math.NaN())
	}
}

// Remove takes a node out.
func (f *Fleet) Remove(n *node.Node) {
	if gone := slices.Index(f.nodes, n); gone >= 0 {
		f.nodes, f.places, f.cache = slices.Delete(f.nodes, gone, gone+1), nil, nil
	}
}

// Changed must be called for each node that changes in any way, before the next decision.
func (f *Fleet) Changed(n *node.Node) {
	if f.places == nil {
		f.places = make(map[*node.Node]place, len(f.nodes))
		for at, n := range f.nodes {
			f.places[n] = place(at)
		}
	}
	if at, found := f.places[n]; found {
		for _, entry := range f.cache {
			entry.answers[at] = math.NaN()
		}
	}
}

// at returns the nodes at some ascending places. The result is for reading only.
func (f *Fleet) at(places []place) []*node.Node {
	if len(places) == len(f.nodes) {
		return slices.Clip(f.nodes)
	}
	nodes := make([]*node.Node, len(places))
	for i, at := range places {
		nodes[i] = f.nodes[at]
	}
	return nodes
}

// cacheFor forgets the answers that another scheduler got.
func (f *Fleet) cacheFor(s *Scheduler) {
	if f.askedBy != s {
		f.askedBy, f.cache = s, nil
	}
}

// recall returns what is known of the answers to a question, for the caller to complete. The answers to ""
// are not kept.
func (f *Fleet) recall(question string) answers {
	found := cacheEntry{question: question}
	if i := slices.IndexFunc(f.cache, func(entry cacheEntry) bool { return entry.question == question }); i >= 0 {
		found = f.cache[i]
		f.cache = slices.Delete(f.cache, i, i+1)
	} else {
		found.answers = slices.Repeat(answers{math.NaN()}, len(f.nodes))
	}
	if question != "" {
		f.cache = slices.Insert(f.cache[:min(len(f.cache), maxCached-1)], 0, found)
	}
	return found.answers
}
