package engine

import (
	"slices"
	"sync/atomic"
)

// A tick is a reading of a logical clock that orders reads and events. One with a higher tick began later.
type tick uint64

// reads tracks the reads of containers that are under way. They run concurrently and finish in any order, and a slow
// one must not undo a later one, or bring back a container that has been removed.
//
// Reads are ordered by when they began, but one that began earlier may reach the engine later. If such a read changes
// a container while a later read is under way, nothing says which of the two is right. Applying the later one could
// take the mirror back in time, and so free a name that a container has just been given. So when two reads cross like
// this and disagree, the container is read again.
type reads struct {
	clock atomic.Uint64
	open  []*read // guarded by the engine's lock, like the reads themselves
}

type read struct {
	began tick
	ids   []string // nil for a full listing, and for a creation
	// creates is the name of the container that a Creation expects, which has no ID yet.
	creates string
	// overtaken holds the containers that a later read has already reported.
	overtaken map[string]bool
	// crossed holds those that an earlier read has changed since this one began.
	crossed map[string]bool
	done    chan struct{}
}

func (r *reads) now() tick { return tick(r.clock.Add(1)) }

func (r *reads) begin(ids []string) *read {
	next := &read{began: r.now(), ids: ids, overtaken: map[string]bool{}, done: make(chan struct{})}
	r.open = append(r.open, next)
	return next
}

func (r *reads) finish(finished *read) {
	r.open = slices.DeleteFunc(r.open, func(other *read) bool { return other == finished })
	close(finished.done)
}

// accept reports whether a read's result for a container may be applied, because no later read has reported that
// container. If so, the earlier reads that are still under way can no longer report it.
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

// underWay returns an unfinished read for which wanted is true, or nil.
func (r *reads) underWay(wanted func(*read) bool) *read {
	if i := slices.IndexFunc(r.open, wanted); i >= 0 {
		return r.open[i]
	}
	return nil
}

// noteChange records that a read has changed a container in the mirror, in all the reads that began after it.
func (r *reads) noteChange(by *read, id string) {
	for _, other := range r.open {
		if other.began > by.began {
			if other.crossed == nil {
				other.crossed = map[string]bool{}
			}
			other.crossed[id] = true
		}
	}
}

// mayBeOlder reports whether what a read found may be older than what the mirror shows. A removal
// cannot be, since it is final.
func (r *read) mayBeOlder(id string, shown, found *Container) bool {
	return r.crossed[id] && !r.overtaken[id] && found != nil && differ(shown, found)
}

func differ(a, b *Container) bool { return a == nil || b == nil || a.checksum != b.checksum }
