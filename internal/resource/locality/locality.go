// Package locality describes what binds a container to a node: its volumes, its
// networks, the paths that it mounts, and the group that it belongs to.
package locality

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// ErrNotHere marks a failure to settle on one node that another may not have.
var ErrNotHere = errors.New("not on this node")

// Strength says what a tie's nodes mean for a container.
type Strength int

const (
	// Unique things differ from node to node though they share a name, as
	// volumes do. If several nodes have one, the request must single one out.
	Unique Strength = iota
	// Alike things are as good on any node that has them.
	Alike
	// Preferred nodes are chosen if they fit.
	Preferred
)

// Need is one thing that a container needs, or wants, on its node.
type Need struct {
	// Subject names the thing, as in "volume data". Ties to one thing have equal
	// subjects.
	Subject  string
	Strength Strength
	// Nodes returns where the thing is. If that is nowhere, it comes to be where
	// its first container does. A nil Nodes is for a thing that has no one place.
	// It must be quick.
	Nodes func() []*engine.Engine
	// Suits, if set, reports whether a node could have the thing at all.
	Suits func(*engine.Engine) bool
	// Unsuited, if set, goes between a node that does not suit and the subject.
	Unsuited string
	// Provide, if set, makes the thing ready on the chosen node.
	Provide func(context.Context, *engine.Engine) error
	// WayOut tells a user how to have the thing on another node.
	WayOut string
}

// Located is a tie, with where its thing is or is about to be.
type Located struct {
	Need
	On []*engine.Engine
}

// Pins remembers where things are about to be, so that the first containers of
// a new volume or network agree on its node. The zero value is ready for use.
type Pins struct {
	mu   sync.Mutex
	pins map[string]map[*engine.Engine]int // by subject
}

// Hold calls choose, which must be quick, with the ties' nodes. Until release is
// called, what was nowhere is taken to be on the node that it returned.
func (b *Pins) Hold(ties []Need, choose func([]Located) (*engine.Engine, error)) (release func(), err error) {
	if len(ties) == 0 {
		_, err := choose(nil)
		return func() {}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	chosen, err := choose(b.locate(ties))
	if err != nil {
		return nil, err
	}
	b.pin(ties, chosen, +1)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.pin(ties, chosen, -1)
	}, nil
}

// Look is Hold for a dry run: it holds nothing.
func (b *Pins) Look(ties []Need, look func([]Located) error) error {
	b.mu.Lock()
	located := b.locate(ties)
	b.mu.Unlock()
	return look(located)
}

// Pinned returns the nodes on which a create that is under way needs a thing.
func (b *Pins) Pinned(subject string) []*engine.Engine {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.pins[subject]))
}

func (b *Pins) locate(ties []Need) []Located {
	located := make([]Located, len(ties))
	for i, t := range ties {
		located[i].Need = t
		if t.Nodes == nil {
			continue
		}
		// A preferred node may be down or full, and then the next choice must be shared too.
		if located[i].On = t.Nodes(); len(located[i].On) == 0 || t.Strength == Preferred {
			located[i].On = slices.AppendSeq(slices.Clip(located[i].On), maps.Keys(b.pins[t.Subject]))
		}
	}
	return located
}

func (b *Pins) pin(ties []Need, e *engine.Engine, change int) {
	if b.pins == nil {
		b.pins = map[string]map[*engine.Engine]int{}
	}
	for _, t := range ties {
		if b.pins[t.Subject] == nil {
			b.pins[t.Subject] = map[*engine.Engine]int{}
		}
		pins := b.pins[t.Subject]
		if pins[e] += change; pins[e] == 0 {
			delete(pins, e)
		}
		if len(pins) == 0 {
			delete(b.pins, t.Subject)
		}
	}
}

// Provide makes the ties' things ready on e.
func Provide(ctx context.Context, ties []Need, e *engine.Engine) error {
	for _, t := range ties {
		if t.Provide == nil {
			continue
		}
		if err := t.Provide(ctx, e); err != nil {
			return err
		}
	}
	return nil
}
