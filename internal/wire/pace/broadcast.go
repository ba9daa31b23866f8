package pace

import (
	"context"
	"sync"
)

// Broadcast wakes all who wait for something to happen. The zero value is ready for use.
type Broadcast struct {
	mu     sync.Mutex
	waited chan struct{} // nil while nobody waits
}

// Next returns a channel that the Next Announce closes.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waited == nil {
		b.waited = make(chan struct{})
	}
	return b.waited
}

// Announce wakes those who have called Next since the last announcement.
func (b *Broadcast) Announce() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waited != nil {
		close(b.waited)
		b.waited = nil
	}
}

// Await returns once holds is true, or ctx has ended. It asks now, and again after each Announce.
func (b *Broadcast) Await(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil {
		changed := b.Next()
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
