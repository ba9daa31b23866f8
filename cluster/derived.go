package cluster

import "sync/atomic"

// revision changes when an engine is added or removed, or changes in a way that [view.Pool.Revision] counts.
func (c *Cluster) revision() uint64 { return c.pool.Revision() + c.Engines.Revision() }

// derived keeps a value that is worked out from all engines, so that a request need not visit each of them.
// It is safe for concurrent use, and its zero value has nothing yet.
type derived[T any] struct{ last atomic.Pointer[revised[T]] }

type revised[T any] struct {
	revision uint64
	value    T
}

// at returns the value, and calls derive for it only if the revision has changed.
func (d *derived[T]) at(revision uint64, derive func() T) T {
	last := d.last.Load()
	if last == nil || last.revision != revision {
		last = &revised[T]{revision, derive()}
		d.last.Store(last)
	}
	return last.value
}
