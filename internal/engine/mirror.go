package engine

import (
	"context"
	"slices"
	"sync/atomic"
)

// collection mirrors a kind of object that is always listed whole.
type collection[T comparable] struct {
	list    func(ctx context.Context, was []T) ([]T, error) // keeps the items that have not changed
	changed func(was, is []T)

	items   atomic.Pointer[[]T]
	reading chan struct{} // a lock that can be given up on
	readAt  ticket        // when the last whole read began; guarded by reading
	// restored is set while the items are from a Snapshot, which a listing must not build on:
	// another release may have read them differently.
	restored atomic.Bool
}

func newCollection[T comparable](list func(context.Context, []T) ([]T, error), changed func(was, is []T)) *collection[T] {
	c := &collection[T]{list: list, changed: changed, reading: make(chan struct{}, 1)}
	c.items.Store(new([]T))
	return c
}

func (c *collection[T]) get() []T { return *c.items.Load() }

// refresh makes the mirror show what was done before the call. Callers that
// wait for one read share the next.
func (c *collection[T]) refresh(ctx context.Context, e *Engine) error {
	asked := e.reads.now()
	select {
	case c.reading <- struct{}{}:
		defer func() { <-c.reading }()
	case <-ctx.Done():
		return e.noAnswer(context.Cause(ctx))
	}
	if c.readAt > asked {
		return nil
	}
	began := e.reads.now()
	was := c.get()
	if c.restored.Load() {
		was = nil
	}
	is, err := c.list(ctx, was)
	if err != nil {
		return err
	}
	c.readAt = began

	e.mu.Lock()
	defer e.mu.Unlock()
	c.restored.Store(false)
	if !e.cleared() && c.set(is) {
		e.noteChange()
	}
	return nil
}

// restore is set for items that are not from the engine.
func (c *collection[T]) restore(items []T) {
	c.restored.Store(true)
	c.set(items)
}

// set replaces the items, and reports whether they differ. The caller holds Engine.mu.
func (c *collection[T]) set(is []T) bool {
	was := c.get()
	if slices.Equal(was, is) {
		return false
	}
	c.items.Store(&is)
	c.changed(was, is)
	return true
}
