package view

import (
	"context"
	"slices"
)

// A tick is a reading of a logical clock that orders reads and events. One with a higher tick began later.
type tick uint64

func (c *core) now() tick { return tick(c.ticks.Add(1)) }

// A read is a read of containers that is under way. Reads run concurrently and finish in any order, and a slow one
// must not undo a later one, or bring back a container that has been removed.
//
// Reads are ordered by when they began, but one that began earlier may reach the engine later. If such a read changes
// a container while a later read is under way, nothing says which of the two is right. Applying the later one could
// take the mirror back in time, and so free a name that a container has just been given. So when two reads cross like
// this and disagree, the container is read again.
type read struct {
	began tick
	ids   []string // nil for a full listing, and for a creation
	// creates is the name of the container that a Creation expects, which has no ID yet.
	creates string
	// The engine's lock guards both maps. overtaken holds the containers that a later read has already reported.
	overtaken map[string]bool
	// crossed holds those that an earlier read has changed since this one began.
	crossed map[string]bool
	done    chan struct{}
}

// tell tells the other reads that r has reported a container, and whether that has changed it.
func (r *read) tell(others []*read, id string, changed bool) {
	for _, other := range others {
		if other.began < r.began {
			other.overtaken[id] = true
		} else if other.began > r.began && changed {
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
		began: m.now(), ids: slices.Clone(ids), creates: creates, done: make(chan struct{}),
		overtaken: map[string]bool{}, crossed: map[string]bool{},
	}
	m.reads = append(m.reads, next)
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
	m.reads = slices.DeleteFunc(m.reads, func(other *read) bool { return other == finished })
	close(finished.done)
	return again
}

// apply changes the mirror, unless a later read has already reported the container. The caller holds m.mu.
func (m *Mirror) apply(by *read, id string, is *Container) {
	if by.overtaken[id] || m.closed {
		return
	}
	was := m.containers[id]
	by.tell(m.reads, id, was != is && differ(was, is))
	if was == is {
		return
	}
	if is == nil {
		delete(m.containers, id)
	} else {
		m.containers[is.ID] = is
	}
	m.noteIdentity(was, is)
	m.counts.add(was, -1)
	m.counts.add(is, +1)
	m.noteChange()
	m.feed.noteReading(id, was, is)
	m.owner.ContainerChanged(was, is)
}

// awaitRead waits for a read for which wanted is true, if one is under way.
func (m *Mirror) awaitRead(ctx context.Context, wanted func(*read) bool) {
	m.mu.Lock()
	open := slices.Clone(m.reads)
	m.mu.Unlock()
	if i := slices.IndexFunc(open, wanted); i >= 0 {
		select {
		case <-open[i].done:
		case <-ctx.Done():
		}
	}
}
