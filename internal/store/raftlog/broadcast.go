package store

import "sync"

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
