package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// startupPatience is how long a starting manager waits for one more engine.
	startupPatience = 5 * time.Second
	startupPoll     = 10 * time.Millisecond
)

// isReady reports whether a starting manager has read its engines, but for those that
// do not answer.
func (c *Cluster) isReady() bool {
	select {
	case <-c.ready:
		return true
	default:
		return false
	}
}

func (c *Cluster) awaitEngines(ctx context.Context, discovered <-chan struct{}) {
	defer close(c.ready)
	defer c.restoreViews(ctx)
	// One of several managers knows its nodes only once it has heard from a primary.
	if id, _ := c.AwaitPrimary(ctx, startupPatience); id != "" && c.config.Store.Accompanied() {
		pace.Pause(ctx, 2*storePause)
		c.expectKnownNodes(ctx)
	}
	select {
	case <-discovered:
	case <-time.After(startupPatience):
		return
	case <-ctx.Done():
		return
	}
	c.awaitUnread(ctx, startupPatience, true)
}

// awaitUnread waits for the engines that are yet to be read, with patience for one more.
// Those that gossip has not told of count only if unseen is set.
func (c *Cluster) awaitUnread(ctx context.Context, patience time.Duration, unseen bool) {
	for waiting, progress := -1, time.Now(); time.Since(progress) < patience; {
		unheard, loading := c.unreadEngines(unseen)
		if unheard+loading == 0 {
			return
		}
		// An engine that is being read is worth waiting for: it is probed meanwhile,
		// and each call to it has a deadline.
		if unheard != waiting || loading > 0 {
			waiting, progress = unheard, time.Now()
		}
		select {
		case <-time.After(startupPoll + time.Duration(unheard)*100*time.Microsecond):
		case <-ctx.Done():
			return
		}
	}
}

// unreadEngines counts the engines that have neither been read nor failed: those
// that have not answered yet, and those that have.
func (c *Cluster) unreadEngines(unseen bool) (unheard, loading int) {
	for _, e := range c.engines.All() {
		switch s := e.Status(); {
		case s.State != engine.Pending || s.Err != nil && (!unseen || !errors.Is(s.Err, errNotSeen)):
		case s.CPUs > 0:
			loading++
		default:
			unheard++
		}
	}
	return unheard, loading
}
