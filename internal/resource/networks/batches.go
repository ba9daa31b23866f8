package networks

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// A container that has run for this long is unlikely to exit in the next moment.
	stableAfter = 1500 * time.Millisecond
	// Containers whose starts begin this close together have all joined before any of them can exit.
	batchWindow  = 200 * time.Millisecond
	batchTimeout = 10 * time.Second
)

// await waits until e is unlikely to drop one of the networks during a start, and returns the function to call
// after the start. An engine drops an overlay network a moment after its last container there has exited, even if
// another is joining. A joining container with --rm is then lost, and the engine holds its address until the
// engine is restarted.
func (b *batches) await(ctx context.Context, x *index, e *view.Engine, overlays []*view.Resource) (started func()) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	for ; ctx.Err() == nil; pace.Pause(ctx, attachPause/2) {
		unheld := slices.DeleteFunc(slices.Clone(overlays), func(n *view.Resource) bool { return x.isHeld(e, n) })
		if len(unheld) == 0 {
			break
		}
		idle := !slices.ContainsFunc(unheld, func(n *view.Resource) bool { return hasJoined(ctx, e, n) })
		if started := b.join(e, unheld, idle); started != nil {
			return started
		}
	}
	return func() {}
}

// isHeld reports whether a container that has been running for a while keeps a network on e.
func (x *index) isHeld(e *view.Engine, n *view.Resource) bool {
	return slices.ContainsFunc(x.runningOn(n.Name), func(c *view.Container) bool {
		return c.Engine == e && time.Since(c.State.StartedAt).Abs() > stableAfter
	})
}

// hasJoined reports whether e takes part in a network. It is not enough that e can describe the network, because a
// manager of the swarm describes them all.
func hasJoined(ctx context.Context, e *view.Engine, n *view.Resource) bool {
	described, err := e.FetchJSON(ctx, engine.Call{Path: "/networks/" + n.LocalID})
	return err == nil && described.Get("Peers").Exists()
}

// batches groups the starts in progress on networks that no running container keeps on the node.
type batches struct {
	mu   sync.Mutex
	open map[batchKey]*batch
}

type batchKey struct {
	engine    *view.Engine
	networkID string
}

type batch struct {
	began  time.Time
	starts int
}

// join adds a start to the batch of each network. It opens a missing batch only if e is idle, which means that it
// takes part in none of the networks. It returns nil if the start must wait.
func (b *batches) join(e *view.Engine, networks []*view.Resource, idle bool) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var keys []batchKey
	for _, n := range networks {
		key := batchKey{e, n.ID}
		if open := b.open[key]; open == nil && !idle || open != nil && time.Since(open.began) > batchWindow {
			return nil
		}
		keys = append(keys, key)
	}
	for _, key := range keys {
		if b.open[key] == nil {
			b.open[key] = &batch{began: time.Now()}
		}
		b.open[key].starts++
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, key := range keys {
			if b.open[key].starts--; b.open[key].starts == 0 {
				delete(b.open, key)
			}
		}
	}
}
