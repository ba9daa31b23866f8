package pace

import (
	"context"
	"sync"
)

// Turns lets the changes to each named thing happen one at a time. The zero value is ready.
type Turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{} // each is closed at the end of its turn
}

// Take waits until all of the keys are free, and takes them at once, so that callers need agree
// on no order. It returns the function that ends the turn.
func (t *Turns) Take(ctx context.Context, keys ...string) (end func(), err error) {
	for {
		end, busy := t.Try(keys...)
		if busy == nil {
			return end, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Try is Take without the wait. If a key is taken, it returns a channel that is closed when that is free.
func (t *Turns) Try(keys ...string) (end func(), busy <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if other := t.taken[key]; other != nil {
			return nil, other
		}
	}
	if t.taken == nil {
		t.taken = map[string]chan struct{}{}
	}
	ended := make(chan struct{})
	for _, key := range keys {
		t.taken[key] = ended
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, key := range keys {
			delete(t.taken, key)
		}
		close(ended)
	}, nil
}
