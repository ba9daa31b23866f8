package engine

import (
	"slices"
	"sync/atomic"
)

// ticket orders reads and events: one with a higher ticket began later.
type ticket uint64

// reads tracks the reads of containers that are under way. They run side by
// side and finish in any order, and a slow one must not undo a later one, or
// bring back a container that has been removed.
type reads struct {
	clock atomic.Uint64
	open  []*read // guarded by Engine.mu, like the reads themselves
}

type read struct {
	began ticket
	ids   []string // nil for a full listing, and for a creation
	// creates is the name of the container, if it has no ID yet.
	creates string
	// overtaken holds the containers that a later read has already reported.
	overtaken map[string]bool
	// crossed holds those that an earlier read has changed since this one began.
	crossed map[string]bool
	done    chan struct{}
}

func (r *reads) now() ticket { return ticket(r.clock.Add(1)) }

func (r *reads) begin(ids []string) *read {
	next := &read{began: r.now(), ids: ids, overtaken: map[string]bool{}, done: make(chan struct{})}
	r.open = append(r.open, next)
	return next
}

func (r *reads) finish(finished *read) {
	r.open = slices.DeleteFunc(r.open, func(other *read) bool { return other == finished })
	close(finished.done)
}

// accept reports whether what by found of container id is the latest news.
func (r *reads) accept(by *read, id string) bool {
	if by.overtaken[id] {
		return false
	}
	for _, other := range r.open {
		if other.began < by.began {
			other.overtaken[id] = true
		}
	}
	return true
}

// underWay returns a read that has yet to finish and is wanted, if there is one.
func (r *reads) underWay(wanted func(*read) bool) *read {
	if i := slices.IndexFunc(r.open, wanted); i >= 0 {
		return r.open[i]
	}
	return nil
}
