package cluster

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// startupTimeout is how long a starting manager waits for one more engine.
	startupTimeout = 5 * time.Second
	startupPoll    = 10 * time.Millisecond
	// These keep a silent manager from holding up this one's views, or its start.
	fetchTimeout, firstFetchTimeout = 10 * time.Second, 2 * time.Second
)

// startUp waits until a starting manager has read its engines, except those that do not answer.
func (c *Cluster) startUp(ctx context.Context, discovered <-chan struct{}) {
	defer c.Leadership.MarkStarted()
	// One of several managers knows its nodes only once it has heard from a primary.
	if id, _ := c.Leadership.AwaitPrimary(ctx, startupTimeout); id != "" && c.Store.Raft.NeedsPeers() {
		pace.Pause(ctx, 2*storePause)
		c.expectKnownNodes(ctx)
	}
	select {
	case <-discovered:
		awaitUnread(ctx, c.Engines, startupTimeout, true)
	case <-time.After(startupTimeout):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return
	}

	// Only the nodes that could not be read get their saved views. The others' are never decoded, so a
	// large cluster starts no slower for having them.
	c.membersMu.Lock()
	c.viewsRestored.Store(true)
	belonging := slices.Collect(maps.Keys(c.members))
	for _, known := range c.Store.Nodes.All() {
		belonging = append(belonging, known.ID)
	}
	c.views.KeepOnly(belonging)
	for _, m := range c.members {
		if m.engine.Status().State == view.Pending && !m.newcomer.Load() {
			m.saved.Restore()
		}
	}
	c.membersMu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, firstFetchTimeout)
	defer cancel()
	c.fetchViews(ctx)
}

// awaitUnread waits for the engines that have neither been read nor failed, until none has made progress
// for timeout. With absent, that includes the known nodes that gossip has not reported yet.
func awaitUnread(ctx context.Context, engines *view.Roster, timeout time.Duration, absent bool) {
	for before, progress := -1, time.Now(); time.Since(progress) < timeout; {
		silent, loading := 0, 0
		for _, e := range engines.All() {
			switch s := e.Status(); {
			case s.State != view.Pending || s.Err != nil && (!absent || !errors.Is(s.Err, errNotSeen)):
			case s.CPUs > 0:
				loading++
			default:
				silent++
			}
		}
		// An engine that is being read counts as progress: it is pinged meanwhile, and each call has a deadline.
		if silent != before || loading > 0 {
			before, progress = silent, time.Now()
		}
		if silent+loading == 0 || !pace.Pause(ctx, startupPoll+time.Duration(silent)*100*time.Microsecond) {
			return
		}
	}
}

// fetchViews asks the other managers for their views of the nodes that this one cannot reach.
func (c *Cluster) fetchViews(ctx context.Context) {
	if c.config.Managers == nil || !c.viewsRestored.Load() || !c.Store.Raft.NeedsPeers() || c.Store.Format() < 2 {
		return
	}
	away := slices.DeleteFunc(c.Engines.All(), func(e *view.Engine) bool {
		return e.Healthy() || e.Loading() || e.Status().Err == nil // One that has not failed is about to be read.
	})
	if len(away) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	others := slices.DeleteFunc(c.Store.Managers.All(), func(m store.Manager) bool { return m.ID == c.Store.Raft.ID() })
	_ = fanout.Each(others, view.Concurrency, func(other store.Manager) error { // The next round tries again.
		return saved.Fetch(ctx, c.config.Managers, other.ID, away)
	})
}

// ShareViews adds the answers to fetchViews to the handler that serves the other managers.
func (c *Cluster) ShareViews(next http.Handler) http.Handler {
	return saved.Share(c.Engines.ByID, next)
}
