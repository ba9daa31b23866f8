// Package trail records what one request has touched. The audit log shows that, and the API uses it
// to decide whether the request can safely be repeated. A trail travels in the request's context, so
// the code that does the work need not know whether anything is being recorded.
package trail

import (
	"context"
	"slices"
	"sync"
)

// Trail is the record of one request. It is safe for concurrent use.
type Trail struct {
	mu      sync.Mutex
	nodes   []string
	subject string
	stored  bool
}

type key struct{}

// Begin returns a new trail, and a context that records to it.
func Begin(ctx context.Context) (context.Context, *Trail) {
	t := new(Trail)
	return context.WithValue(ctx, key{}, t), t
}

// Visit notes that a node was asked to change something.
func Visit(ctx context.Context, node string) {
	note(ctx, func(t *Trail) { t.nodes = append(t.nodes, node) })
}

// Store notes a write to the store that may have taken effect.
func Store(ctx context.Context) {
	note(ctx, func(t *Trail) { t.stored = true })
}

// MayHaveChanged reports whether a Visit or a Store has been noted so far.
func MayHaveChanged(ctx context.Context) (changed bool) {
	note(ctx, func(t *Trail) { changed = t.stored || len(t.nodes) > 0 })
	return changed
}

// Name notes the name of what is being made, for a request whose URL does not have it.
func Name(ctx context.Context, subject string) {
	note(ctx, func(t *Trail) { t.subject = subject })
}

func note(ctx context.Context, add func(*Trail)) {
	if t, ok := ctx.Value(key{}).(*Trail); ok {
		t.mu.Lock()
		defer t.mu.Unlock()
		add(t)
	}
}

// Read returns the name that was noted, if any, and the nodes, sorted and without duplicates.
func (t *Trail) Read() (subject string, nodes []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.subject, slices.Compact(slices.Sorted(slices.Values(t.nodes)))
}
