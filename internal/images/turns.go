package images

import (
	"context"
	"slices"
	"sync"
)

// turns lets the changes to one name or image happen one at a time. The zero value is ready.
type turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{} // each is closed at the end of its turn
}

// take waits until all of the keys are free, and takes them at once, so that callers need agree
// on no order. It returns the function that ends the turn.
func (t *turns) take(ctx context.Context, keys ...string) (end func(), err error) {
	for {
		end, busy := t.try(keys)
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

func (t *turns) try(keys []string) (end func(), busy <-chan struct{}) {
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

// chooseInTurn resolves a reference, and holds off other changes to it, to its images and their
// tags, and to the further tags given, until end is called.
func (s *Service) chooseInTurn(ctx context.Context, ref string, further ...string) (choice *Choice, end func(), err error) {
	var held []string
	for end = func() {}; ; {
		if choice, err = s.Choose(ref); err != nil {
			end()
			return nil, nil, err
		}
		needed := append([]string{choice.name.text}, further...)
		for _, e := range choice.entries() {
			needed = slices.Concat(needed, e.ids, e.tags)
		}
		if !slices.ContainsFunc(needed, func(key string) bool { return !slices.Contains(held, key) }) {
			return choice, end, nil
		}
		end()
		held = append(held, needed...)
		if end, err = s.turns.take(ctx, held...); err != nil {
			return nil, nil, err
		}
	}
}
