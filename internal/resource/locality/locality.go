// Package locality describes what holds a container to a node, or draws it there: its volumes, its networks,
// the host paths that it mounts, and the group that it belongs to.
//
// Each kind of resource describes itself as a [Need]. A node is chosen by those alone.
package locality

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/internal/view"
)

// ErrNotHere marks a failure to provide a thing on one node, where another node may do.
var ErrNotHere = errors.New("not on this node")

// Strength says what a need's nodes mean for a container.
type Strength int

const (
	// Unique things differ from node to node though they share a name, as volumes do. If several nodes
	// have one, the request must single one out.
	Unique Strength = iota
	// Alike things are as good on any node that has them.
	Alike
	// Preferred nodes are chosen if they fit.
	Preferred
	// Warm nodes have a cache, which can be made on any node that suits it. They are chosen only on a tie.
	Warm
)

// Need is one thing that a container needs, or would like, on its node.
type Need struct {
	// Subject names the thing, as in "volume data". Needs for the same thing have the same subject.
	Subject  string
	Strength Strength
	// Nodes returns where the thing is, without I/O. A thing that is nowhere yet will be made on the node of
	// its first container. Nodes is nil for a thing that has no one place.
	Nodes func() []*view.Engine
	// Suits, if set, reports whether a node could have the thing at all.
	Suits func(*view.Engine) bool
	// Unsuited, if set, goes between the name of a node that does not suit and the subject, in an error.
	Unsuited string
	// Provide, if set, makes the thing ready on the chosen node.
	Provide func(context.Context, *view.Engine) error
	// WayOut tells a user how to have the thing on another node.
	WayOut string
}

// Provide makes each of the things ready on e, in order.
func Provide(ctx context.Context, needs []Need, e *view.Engine) error {
	for _, need := range needs {
		if need.Provide == nil {
			continue
		}
		if err := need.Provide(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// Located is a need, with the nodes where its thing is or is about to be.
type Located struct {
	Need
	On []*view.Engine
}

// String is for errors, as in "volume data (on n1)".
func (l Located) String() string { return fmt.Sprintf("%s (on %s)", l.Subject, view.Names(l.On)) }

// Pins remembers where things are about to be, so that the first containers of a new volume or network
// agree on its node. The zero value is ready for use.
type Pins struct {
	mu     sync.Mutex
	counts Tally[string, *view.Engine] // by subject
}

// Pinned returns the nodes on which a call that is under way needs a thing.
func (p *Pins) Pinned(subject string) []*view.Engine {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.counts[subject]))
}

// A Survey has where some needs are. It holds the lock of its Pins until End, so do no I/O meanwhile.
type Survey struct {
	Located []Located
	pins    *Pins // nil if there are no needs, so that most creates take no lock
}

// Survey finds where each need is. The caller must End the result.
func (p *Pins) Survey(needs []Need) Survey {
	if len(needs) == 0 {
		return Survey{}
	}
	p.mu.Lock()
	located := make([]Located, len(needs))
	for i, need := range needs {
		located[i].Need = need
		if need.Nodes == nil {
			continue
		}
		// A preferred node may be down or full. The group must then agree on the second choice too.
		if located[i].On = need.Nodes(); len(located[i].On) == 0 || need.Strength == Preferred {
			located[i].On = slices.AppendSeq(slices.Clip(located[i].On), maps.Keys(p.counts[need.Subject]))
		}
	}
	return Survey{Located: located, pins: p}
}

// End lets other surveys begin.
func (s Survey) End() {
	if s.pins != nil {
		s.pins.mu.Unlock()
	}
}

// Pin has later surveys find the things on e, until unpin. Call Pin before End, and unpin after it.
func (s Survey) Pin(e *view.Engine) (unpin func()) {
	if s.pins == nil {
		return func() {}
	}
	s.count(e, +1)
	return func() {
		s.pins.mu.Lock()
		defer s.pins.mu.Unlock()
		s.count(e, -1)
	}
}

func (s Survey) count(e *view.Engine, change int) {
	for _, need := range s.Located {
		s.pins.counts.Add(need.Subject, e, change)
	}
}

// Tally counts the members of several groups, such as the nodes that have a thing. It keeps only counts above zero,
// and only groups that have members. The zero value is ready for use, and the caller does the locking.
type Tally[Group, Member comparable] map[Group]map[Member]int

// Add changes the count of a member of a group.
func (t *Tally[Group, Member]) Add(group Group, member Member, change int) {
	if *t == nil {
		*t = Tally[Group, Member]{}
	}
	if (*t)[group] == nil {
		(*t)[group] = map[Member]int{}
	}
	counts := (*t)[group]
	if counts[member] += change; counts[member] <= 0 {
		delete(counts, member)
	}
	if len(counts) == 0 {
		delete(*t, group)
	}
}
