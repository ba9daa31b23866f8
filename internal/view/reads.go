package view

import (
	"context"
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

// beginRead registers a read, which the caller must pass to finishRead.
func (m *Mirror) beginRead(ids []string, creates string) *read {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := &read{
		began: m.reads.now(), ids: slices.Clone(ids), creates: creates, overtaken: map[string]bool{},
		done: make(chan struct{}),
	}
	m.reads.open = append(m.reads.open, next)
	return next
}

// finishRead applies what a read has found, where nil stands for a removed container. It returns the containers for
// which the result may be out of date, and which must be read again.
func (m *Mirror) finishRead(finished *read, found map[string]*Container) (again []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, container := range found {
		if finished.mayBeOlder(id, m.containers[id], container) {
			again = append(again, id)
		} else {
			m.apply(finished, id, container)
		}
	}
	m.reads.open = slices.DeleteFunc(m.reads.open, func(other *read) bool { return other == finished })
	close(finished.done)
	return again
}

// apply changes the mirror. The caller holds m.mu.
func (m *Mirror) apply(by *read, id string, is *Container) {
	was := m.containers[id]
	if !m.reads.accept(by, id) || was == is || m.closed {
		return
	}
	if is == nil {
		delete(m.containers, id)
	} else {
		m.containers[is.ID] = is
	}
	if differ(was, is) {
		m.reads.noteChange(by, id)
	}
	m.counts.add(was, -1)
	m.counts.add(is, +1)
	m.noteChange()
	m.feed.noteReading(id, was, is)
	m.listener.ContainerChanged(was, is)
}

// awaitRead waits for a read for which wanted is true, if one is under way.
func (m *Mirror) awaitRead(ctx context.Context, wanted func(*read) bool) {
	m.mu.Lock()
	i := slices.IndexFunc(m.reads.open, wanted)
	if i < 0 {
		m.mu.Unlock()
		return
	}
	done := m.reads.open[i].done
	m.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
