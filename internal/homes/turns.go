package homes

import (
	"context"
	"fmt"
	"sync"
)

// turns lets the changes to each name happen one after another. The zero value is ready for use.
type turns struct {
	mu     sync.Mutex
	byName map[string]*turn
}

type turn struct {
	taken  chan struct{} // holds a value while someone has the turn
	wanted int           // by so many, the holder included
}

func (t *turns) take(ctx context.Context, name string) (release func(), err error) {
	queue := t.count(name, +1)
	select {
	case queue.taken <- struct{}{}:
		return func() {
			<-queue.taken
			t.count(name, -1)
		}, nil
	case <-ctx.Done():
		t.count(name, -1)
		return nil, context.Cause(ctx)
	}
}

// count changes the number of callers that want a name, and forgets a name that nobody wants.
func (t *turns) count(name string, change int) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName == nil {
		t.byName = map[string]*turn{}
	}
	if t.byName[name] == nil {
		t.byName[name] = &turn{taken: make(chan struct{}, 1)}
	}
	queue := t.byName[name]
	if queue.wanted += change; queue.wanted == 0 {
		delete(t.byName, name)
	}
	return queue
}

// Lock keeps others from creating, moving or removing what has the name. When it returns, the
// view of the healthy nodes shows how every earlier change to the name has ended.
func (r *Register) Lock(ctx context.Context, name string) (unlock func(), err error) {
	if unlock, err = r.turns.take(ctx, name); err == nil {
		if err = r.resolveDoubts(ctx, name); err == nil {
			return unlock, nil
		}
		unlock()
	}
	return nil, fmt.Errorf("wait for an earlier change to %s %s: %w", r.kind, name, err)
}
