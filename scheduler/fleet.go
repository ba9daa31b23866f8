package scheduler

import (
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// keptSheets is how many kinds of question a Fleet remembers the answers to.
const keptSheets = 64

// A Fleet is a list of nodes that remembers what keyed rules and priorities made of each.
// A request like an earlier one then runs them only on the nodes that have changed since,
// and looks the other answers up. It gets the decision that running them on all would give.
//
// The zero value is empty. Whatever guards the nodes must guard their Fleet too.
type Fleet struct {
	nodes  []*node.Node
	places map[*node.Node]int

	askedBy *Scheduler // another may mean something else by the same keys
	sheets  []sheet    // the last used first
}

// A sheet has the answers to one question, by the nodes' places.
type sheet struct {
	question string
	answers  answers
}

// answers are never negative, but for those that are unknown. A nil one remembers nothing.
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
	for i := range f.sheets {
		f.sheets[i].answers = append(f.sheets[i].answers, unknown)
	}
}

// Remove takes a node out.
func (f *Fleet) Remove(n *node.Node) {
	gone, found := f.places[n]
	if !found {
		return
	}
	delete(f.places, n)
	f.nodes, f.sheets = slices.Delete(f.nodes, gone, gone+1), nil
	for place := gone; place < len(f.nodes); place++ {
		f.places[f.nodes[place]] = place
	}
}

// Changed must be called for each node that changes in any way, before the next decision.
func (f *Fleet) Changed(n *node.Node) {
	if place, found := f.places[n]; found {
		for _, s := range f.sheets {
			s.answers[place] = unknown
		}
	}
}

// recall returns what is known of a question. It is valid until keptSheets others have been asked.
func (f *Fleet) recall(by *Scheduler, question string) answers {
	if f == nil || question == "" {
		return nil
	}
	if f.askedBy != by {
		f.askedBy, f.sheets = by, nil
	}
	i := slices.IndexFunc(f.sheets, func(s sheet) bool { return s.question == question })
	if i < 0 {
		if len(f.sheets) < keptSheets {
			f.sheets = append(f.sheets, sheet{answers: make(answers, len(f.nodes))})
		}
		i = len(f.sheets) - 1
		f.sheets[i].question = question
		for place := range f.sheets[i].answers {
			f.sheets[i].answers[place] = unknown
		}
	}
	found := f.sheets[i]
	copy(f.sheets[1:], f.sheets[:i])
	f.sheets[0] = found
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
