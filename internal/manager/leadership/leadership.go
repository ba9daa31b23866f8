package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// A primary speaks to the others ten times a second. After staleWord, a request sent to
	// it is likely to be lost.
	staleWord   = 400 * time.Millisecond
	primaryPoll = 10 * time.Millisecond
	// catchUpTimeout keeps an engine that went with the last primary from holding up this one.
	catchUpTimeout = 1500 * time.Millisecond
)

var errNotJoined = fault.Unavailable("this manager has not joined the others yet: its log says why")

// reign is one term of this manager as the primary.
type reign struct {
	term        context.Context // the store's, by which it is known
	caughtUp    chan struct{}   // closed once it may place
	rescheduler *reschedule.Rescheduler
}

// currentReign returns nil unless this manager is the primary, and has caught up.
func (c *Cluster) currentReign() *reign {
	if r := c.reign.Load(); r != nil && r.term.Err() == nil {
		select {
		case <-r.caughtUp:
			return r
		default:
		}
	}
	return nil
}

// verifyReign fails unless the other managers still follow this one.
func (c *Cluster) verifyReign(ctx context.Context) error {
	r := c.currentReign()
	if r == nil {
		return store.ErrNotPrimary
	}
	return c.config.Store.Verify(ctx, r.term)
}

// rescheduler returns nil unless this manager is the primary.
func (c *Cluster) rescheduler() *reschedule.Rescheduler {
	if r := c.currentReign(); r != nil {
		return r.rescheduler
	}
	return nil
}

// lead takes up each term that the managers elect this one for.
func (c *Cluster) lead(ctx context.Context) {
	for shared := c.config.Store; ; {
		var term context.Context
		if shared.Await(ctx, func() bool { term = shared.Term(); return term != nil && term.Err() == nil }) != nil { //nolint:fatcontext // it is replaced, not nested
			return
		}
		c.rule(ctx, term)
	}
}

// rule returns when the term ends. What it began may take a little longer.
func (c *Cluster) rule(ctx, term context.Context) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(term, end)()

	r := &reign{term: term, caughtUp: make(chan struct{})}
	r.rescheduler = reschedule.New(ctx, reschedule.Config{
		Cluster: successions{c}, Store: c.config.Store, Engines: &c.engines, Containers: c.containers, Images: c.images,
		Homes: c.homes, Agents: c.config.Agents, Grace: c.config.RescheduleGrace, Metrics: c.metrics, Log: c.config.Log,
		Witness: c.witness,
	})
	c.reign.Store(r)
	c.goroutines.Go(func() { r.rescheduler.Run(r.caughtUp) })
	accompanied := c.config.Store.Accompanied()
	c.catchUp(ctx, accompanied)
	close(r.caughtUp)
	c.goroutines.Go(func() { c.fabric.Keep(ctx) })

	if accompanied {
		c.config.Log.Info("Cluster leadership acquired")
	}
	c.goroutines.Go(func() { c.volumes.FinishMoves(ctx, term) })
	for _, chore := range []func(context.Context){
		c.measureForScheduler, c.renameLatecomers, c.finishRemovals, c.images.Sweep, c.homes[engine.Volume].Sync, c.homes[engine.Network].Sync,
	} {
		c.goroutines.Go(func() { repeat(ctx, chore) })
	}
	<-ctx.Done()
	if term.Err() != nil {
		c.config.Log.Info("Cluster leadership lost")
	}
}

// leaveToPrimary keeps a replica from piling up work that is not its own, and has it go by
// what the primary knows of the fabric.
func (c *Cluster) leaveToPrimary(context.Context) {
	if c.config.Store.Term() != nil {
		return
	}
	c.clashingLatecomers()
	c.fabric.FollowRecord()
	for _, register := range c.homes {
		register.SkipSync()
	}
}

// catchUp reads what an earlier primary may have done since its last event arrived here.
func (c *Cluster) catchUp(ctx context.Context, accompanied bool) {
	select {
	case <-c.ready:
	case <-ctx.Done():
		return
	}
	c.finishRemovals(ctx)
	c.syncLeftovers()
	c.applyAllSettings()
	for _, register := range c.homes {
		register.ReviewAll()
	}
	if !accompanied {
		return
	}
	// A manager that has just joined may be elected before it has read every engine.
	c.awaitUnread(ctx, catchUpTimeout, false)
	var away sync.WaitGroup
	defer away.Wait()
	away.Go(func() { c.catchUpWithAway(ctx) })
	_ = fanout.Each(c.engines.Healthy(), roster.Concurrency, func(e *engine.Engine) error {
		c.catchUpWith(ctx, e)
		return nil
	})
}

// catchUpWithAway is for a manager that is elected just after it was cut off. Its views are
// old, and the nodes are still unhealthy to it, or are being read again.
func (c *Cluster) catchUpWithAway(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	c.fetchViews(ctx)
	pace.Until(ctx, primaryPoll, func() bool { return !slices.ContainsFunc(c.engines.All(), (*engine.Engine).Loading) })
}

// catchUpWith leaves a slow engine to be read in the background. Nothing is placed on it
// meanwhile, since it may hold more than the view shows.
func (c *Cluster) catchUpWith(ctx context.Context, e *engine.Engine) {
	waiting, done := context.WithTimeout(ctx, catchUpTimeout)
	restore := c.ledger.withhold(e)
	c.goroutines.Go(func() {
		defer done()
		defer restore()
		_ = e.Relist(ctx) // an engine that has failed is read in full when it is back
	})
	<-waiting.Done()
}

// AwaitReady returns once this manager has read its engines and, if it has just become the
// primary, has caught up with them. Before that it would give out names that are taken, and
// deny containers that exist.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	select {
	case <-c.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	for c.currentReign() == nil && c.config.Store.Term() != nil {
		if !pace.Pause(ctx, primaryPoll) {
			return ctx.Err()
		}
	}
	return nil
}

// AwaitPrimary returns the ID of the primary, and whether that is this manager. It waits
// for one until patience after the last word from any, and then returns none. A manager that
// wakes from a pause has missed both words and events, so its patience begins anew.
func (c *Cluster) AwaitPrimary(ctx context.Context, patience time.Duration) (id string, self bool) {
	for shared := c.config.Store; ; {
		if shared.Leads(ctx, staleWord) {
			return shared.ID(), true
		}
		id, heard := shared.Primary()
		if id != "" && id != shared.ID() && time.Since(heard) < staleWord {
			return id, false
		}
		if min(time.Since(heard), time.Since(c.sight.awake.Since())) > patience || !pace.Pause(ctx, primaryPoll) {
			return "", false
		}
	}
}

// AwaitDeposed returns nil once the manager with the given ID is not known to be the primary.
func (c *Cluster) AwaitDeposed(ctx context.Context, id string) error {
	return c.config.Store.Await(ctx, func() bool {
		primary, _ := c.config.Store.Primary()
		return primary != id
	})
}

// CheckJoined fails while this manager has yet to copy the store. It knows none of the nodes
// then, and would answer that their containers do not exist.
func (c *Cluster) CheckJoined() error {
	if c.config.Store.Copying() {
		return errNotJoined
	}
	return nil
}

// NoQuorum returns the error for a request that needs a primary when there is none.
func (c *Cluster) NoQuorum() error {
	voters := 0
	for _, m := range c.config.Store.Managers() {
		if m.Voter {
			voters++
		}
	}
	if voters == 0 {
		return errNotJoined
	}
	return fault.Unavailable("the managers have no quorum: this one cannot reach a primary, and electing one takes %d of the %d. "+
		"Containers keep running, and can be listed, read and, unless reschedulable, stopped. Start the other managers or, if they are gone for good, see `shoal recover --help`",
		voters/2+1, voters)
}

// logPrimaries tells the operator of each election that another manager wins.
func (c *Cluster) logPrimaries(ctx context.Context) {
	var last string
	for shared := c.config.Store; c.AwaitDeposed(ctx, last) == nil; {
		if last, _ = shared.Primary(); last != "" && last != shared.ID() {
			c.config.Log.Infof("New leader elected: %s", c.managerAddr(last))
		}
	}
}
