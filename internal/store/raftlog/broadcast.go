package raftlog

import (
	"context"
	"sync"
)

// broadcast wakes all who wait for something to happen. The zero value is ready for use.
type broadcast struct {
	mu     sync.Mutex
	waited chan struct{} // nil while nobody waits
}

// next returns a channel that the next announce closes.
func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waited == nil {
		b.waited = make(chan struct{})
	}
	return b.waited
}

func (b *broadcast) announce() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waited != nil {
		close(b.waited)
		b.waited = nil
	}
}

// await returns once holds is true, or ctx has ended. It asks now, and again after each announce.
func (b *broadcast) await(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil {
		changed := b.next()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
