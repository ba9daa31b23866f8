package scheduler

import (
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// maxCached is how many different questions a Fleet caches the answers to. A question is the key of a
// priority, or the keys of a set of rules.
const maxCached = 64

// A Fleet is a list of nodes that caches the results of keyed rules and priorities for each node.
// A request like an earlier one then runs them only on the nodes that have changed since,
// and looks the other answers up. It gets the decision that running them on all would give.
//
// The zero value is empty. Whatever guards the nodes must guard their Fleet too.
type Fleet struct {
	nodes  []*node.Node
	places map[*node.Node]int

	askedBy *Scheduler   // a different scheduler may mean something else by the same keys
	cache   []cacheEntry // the most recently used first
}

// A cacheEntry has the answers to one question, indexed by each node's place in the list.
type cacheEntry struct {
	question string
	answers  answers
}

// answers are never negative, except for the value unknown. A nil slice caches nothing.
type answers []float64

const unknown = -1

// Nodes returns the nodes in the order of their addition. The result is for reading only.
func (f *Fleet) Nodes() []*node.Node { return f.nodes }

// Add appends a node.
func (f *Fleet) Add(n *node.Node) {
	if f.places == nil {
		f.places = map[*node.Node]int{}
	}
	f.places[n], f.nodes = len(f.nodes), append(f.nodes, n)
	for i := range f.cache {
		f.cache[i].answers = append(f.cache[i].answers, unknown)
	}
}

// Remove takes a node out.
func (f *Fleet) Remove(n *node.Node) {
	gone, found := f.places[n]
	if !found {
		return
	}
	delete(f.places, n)
	f.nodes, f.cache = slices.Delete(f.nodes, gone, gone+1), nil
	for place := gone; place < len(f.nodes); place++ {
		f.places[f.nodes[place]] = place
	}
}

// Changed must be called for each node that changes in any way, before the next decision.
func (f *Fleet) Changed(n *node.Node) {
	if place, found := f.places[n]; found {
		for _, s := range f.cache {
			s.answers[place] = unknown
		}
	}
}

// recall returns the cached answers to a question. They are valid until maxCached others have been asked.
func (f *Fleet) recall(by *Scheduler, question string) answers {
	if f == nil || question == "" {
		return nil
	}
	if f.askedBy != by {
		f.askedBy, f.cache = by, nil
	}
	i := slices.IndexFunc(f.cache, func(s cacheEntry) bool { return s.question == question })
	if i < 0 {
		if len(f.cache) < maxCached {
			f.cache = append(f.cache, cacheEntry{answers: make(answers, len(f.nodes))})
		}
		i = len(f.cache) - 1
		f.cache[i].question = question
		for place := range f.cache[i].answers {
			f.cache[i].answers[place] = unknown
		}
	}
	found := f.cache[i]
	copy(f.cache[1:], f.cache[:i])
	f.cache[0] = found
	return found.answers
}

// at returns the answer for a place, if it is known.
func (a answers) at(place int) (answer float64, known bool) {
	if a == nil {
		return 0, false
	}
	return a[place], a[place] != unknown
}

func (a answers) note(place int, answer float64) float64 {
	if a != nil {
		a[place] = answer
	}
	return answer
}
