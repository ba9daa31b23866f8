package networks

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// A container that has run for so long is unlikely to end in the next moment.
	settledAfter = 1500 * time.Millisecond
	// Starts that begin so close together have all joined before any of them can end.
	batchWindow  = 200 * time.Millisecond
	calmPatience = 10 * time.Second
)

// awaitCalm waits until e is unlikely to drop one of the networks during a start. It does
// that a moment after a network's last container there has ended, whoever is joining. A
// container with --rm is then lost, and the engine holds its address until it is restarted.
func (s *Service) awaitCalm(ctx context.Context, e *engine.Engine, overlays []*engine.Resource) (started func()) {
	ctx, cancel := context.WithTimeout(ctx, calmPatience)
	defer cancel()
	for {
		unheld := slices.DeleteFunc(slices.Clone(overlays), func(n *engine.Resource) bool { return s.isHeld(e, n) })
		if len(unheld) == 0 {
			return func() {}
		}
		idle := !slices.ContainsFunc(unheld, func(n *engine.Resource) bool { return hasJoined(ctx, e, n) })
		if started := s.batches.join(e, unheld, idle); started != nil {
			return started
		}
		if !pace.Pause(ctx, attachPause/2) {
			return func() {}
		}
	}
}

// isHeld reports whether a container that has settled keeps a network on e.
func (s *Service) isHeld(e *engine.Engine, n *engine.Resource) bool {
	return slices.ContainsFunc(s.runningOn(n.Name), func(c *engine.Container) bool {
		return c.Engine == e && time.Since(c.State.StartedAt).Abs() > settledAfter
	})
}

// hasJoined reports whether e takes part in a network. A manager of the swarm shows the others too.
func hasJoined(ctx context.Context, e *engine.Engine, n *engine.Resource) bool {
	described, err := e.FetchJSON(ctx, engine.Call{Path: "/networks/" + n.LocalID})
	return err == nil && described.Get("Peers").Exists()
}

// batches are the starts under way on networks that nothing holds on their nodes.
type batches struct {
	mu   sync.Mutex
	open map[batchKey]*batch
}

type batchKey struct {
	engine    *engine.Engine
	networkID string
}

type batch struct {
	began  time.Time
	starts int
}

// join adds a start to the batches that have just begun, or begins them if e is idle.
// It returns nil if the start must wait.
func (b *batches) join(e *engine.Engine, networks []*engine.Resource, idle bool) (leave func()) {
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
	if b.open == nil {
		b.open = map[batchKey]*batch{}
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
