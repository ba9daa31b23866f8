package pace

import (
	"context"
	"sync"
)

// Turns is a lock for each key. Unlike moby/locker, it can take several keys at once, and can stop
// waiting when a context ends. The zero value is ready to use.
type Turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{} // Each channel is closed when its key is released.
}

// Take waits until all of the keys are free, and takes them at once, so that callers cannot deadlock
// by taking them in different orders. It returns the function that releases them.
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
