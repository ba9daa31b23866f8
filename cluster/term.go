package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// catchUpTimeout keeps an engine that failed along with the last primary from holding up this one.
	catchUpTimeout = 1500 * time.Millisecond
	catchUpPoll    = 10 * time.Millisecond
)

// term is one term of this manager as the primary, with the rescheduler that lasts as long.
type term struct {
	ctx         context.Context
	rescheduler *reschedule.Rescheduler
}

// rescheduler returns nil unless this manager is the primary, and has caught up.
func (c *Cluster) rescheduler() *reschedule.Rescheduler {
	if t := c.latestTerm.Load(); t != nil && t.ctx == c.Leadership.Term() {
		return t.rescheduler
	}
	return nil
}

func (c *Cluster) wakeRescheduler() {
	if rescheduler := c.rescheduler(); rescheduler != nil {
		rescheduler.Wake()
	}
}

// lead does the primary's work for one term. It returns when the term ends, and what it began stops soon after.
func (c *Cluster) lead(ctx, termCtx context.Context) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(termCtx, end)()

	rescheduler := reschedule.New(ctx, reschedule.Config{
		Cluster: forRescheduler{
			c.Placer.Tasks(), c.Lifecycle, c.Mover, otherManagers{c.Leadership, c.config.Managers},
		},
		Store: c.Store, Engines: c.Engines, Containers: c.Containers.Inventory, Images: c.Images, Homes: c.homes,
		Agents: c.config.Agents, Runs: c.Runs, Grace: c.config.RescheduleGrace, Metrics: c.Metrics, Log: c.config.Log,
	})
	c.latestTerm.Store(&term{termCtx, rescheduler})
	caughtUp, accompanied := make(chan struct{}), c.Store.Raft.NeedsPeers()
	c.goroutines.Go(func() { rescheduler.Run(caughtUp) })
	c.catchUp(ctx, accompanied)
	c.Leadership.MarkCaughtUp(termCtx)
	close(caughtUp)
	if accompanied {
		c.config.Log.Info("Cluster leadership acquired")
	}

	c.goroutines.Go(func() { c.fabric.Keep(ctx) })
	c.goroutines.Go(func() { c.Mover.ClearUp(ctx, termCtx) })
	c.repeat(ctx,
		c.conflicts.resolve, c.removals.finish, c.Images.Remover.Sweep,
		c.homes[engine.Volume].Sync, c.homes[engine.Network].Sync,
		c.Load.Refresh, c.Volumes.SweepTrials, c.ensurePassportKey,
	)
	if <-ctx.Done(); termCtx.Err() != nil {
		c.config.Log.Info("Cluster leadership lost")
	}
}

// ensurePassportKey is a chore too, since the store's format may rise during a term.
func (c *Cluster) ensurePassportKey(ctx context.Context) {
	_ = c.Store.EnsurePassportKey(ctx) // Until it succeeds, nothing moves.
}

// leaveToPrimary is a replica's chore. It discards the work that only the primary does, which would otherwise
// pile up, and applies the primary's record of the fabric.
func (c *Cluster) leaveToPrimary(context.Context) {
	if c.Store.Raft.Term() != nil {
		return
	}
	c.conflicts.current()
	c.fabric.FollowRecord()
	for _, register := range c.homes {
		register.SkipSync()
	}
}

// catchUp reads what an earlier primary may have done since its last event arrived here.
func (c *Cluster) catchUp(ctx context.Context, accompanied bool) {
	select {
	case <-c.Leadership.Started():
	case <-ctx.Done():
		return
	}
	c.removals.finish(ctx)
	c.ensurePassportKey(ctx)
	c.hidden.Sync()
	c.applySettings()
	for _, register := range c.homes {
		register.ReviewAll()
	}
	if !accompanied {
		return
	}
	// A manager that has just joined may be elected before it has read every engine.
	awaitUnread(ctx, c.Engines, catchUpTimeout, false)

	// A manager that was cut off until just now has old views, and its nodes are still unhealthy or being read again.
	var away sync.WaitGroup
	defer away.Wait()
	away.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		c.fetchViews(ctx)
		pace.Until(ctx, catchUpPoll, func() bool { return !slices.ContainsFunc(c.Engines.All(), (*view.Engine).Loading) })
	})

	// A slow engine is left to be read in the background. Nothing is placed on it meanwhile, since it may
	// have more containers than the view shows.
	_ = fanout.Each(c.Engines.Healthy(), view.Concurrency, func(e *view.Engine) error {
		waiting, done := context.WithTimeout(ctx, catchUpTimeout)
		restore := c.ledger.Withhold(e.ID)
		c.goroutines.Go(func() {
			defer done()
			defer restore()
			_ = e.Mirror.Relist(ctx) // An engine that has failed is read in full when it is back.
		})
		<-waiting.Done()
		return nil
	})
}
