package view

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
)

const (
	firstRetry = 100 * time.Millisecond
	// greetingTimeout bounds the cheap calls that open a session.
	greetingTimeout = 10 * time.Second
	// steadySession is how long a session must last to reset the backoff.
	steadySession = 5 * time.Second
)

// ErrStopped is the last error of an engine that is no longer watched.
var ErrStopped = errors.New("the manager is stopping, or the node was removed")

// Run keeps the engine's status and mirror up to date until ctx ends. Then it tells the owner that all that the
// engine held is gone.
func (e *Engine) Run(ctx context.Context) {
	e.pool.running.Add(1)
	defer e.pool.running.Add(-1)
	defer e.Client.CloseIdle()
	defer e.Mirror.close()
	defer e.Watcher.Lost(ErrStopped)

	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, e.pool.probeInterval(), maxRetry) {
		began := time.Now()
		var retry <-chan time.Time
		if err := e.runSession(ctx); !errors.Is(err, errMoved) {
			e.Watcher.recordFailure(ctx, err)
			if errors.Is(err, ErrDuplicate) {
				e.markDuplicate()
			}
			if time.Since(began) > steadySession {
				pause = firstRetry
			}
			retry = time.After(between(pause/2, pause))
		}
		select {
		case <-ctx.Done():
		case <-e.Watcher.moved:
		case <-retry:
		}
	}
}

// A session lasts from one connection to an engine until the first failure that calls for a new one.
type session struct {
	node   *Engine
	mirror *Mirror
	tasks  sync.WaitGroup
	events chan *Event
	loaded atomic.Bool
	// earlyRelists counts the listings in a row that a failed read has brought forward.
	earlyRelists int
}

// runSession connects, reads the engine in full, and follows its changes until
// something fails.
func (e *Engine) runSession(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	s := &session{node: e, mirror: e.Mirror, events: make(chan *Event, eventQueueSize)}
	defer e.connected.Store(false)
	defer s.tasks.Wait()
	defer end(nil)

	if !e.Watcher.beginSession(end) {
		return errMoved
	}
	drain(e.Mirror.feed.listed) // the new event stream may still replay what the last session's listing missed
	if err := s.load(ctx, end); err != nil {
		end(err)
		return context.Cause(ctx)
	}
	s.loaded.Store(true)
	e.Watcher.recordSuccess(ctx)

	s.tasks.Go(func() { s.relistPeriodically(ctx) })
	s.followEvents(ctx)
	return context.Cause(ctx)
}

// load reads everything. It subscribes to events before it lists, so that no change falls between the two. It
// calls end if the event stream fails, even after it has returned.
func (s *session) load(ctx context.Context, end context.CancelCauseFunc) error {
	done, err := s.node.pool.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := s.greet(ctx); err != nil {
		return err
	}
	s.tasks.Go(func() { s.node.Watcher.probe(ctx, s.loaded.Load) })
	s.tasks.Go(func() { end(s.readEvents(ctx)) })
	return s.mirror.load(ctx)
}

// greet makes the cheap calls that decide whether the engine may join, and what it is called.
func (s *session) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	labels, err := s.node.owner.Admit(ctx)
	if err != nil {
		return err
	}
	s.node.extraLabels.Store(&labels)
	if err := s.node.Client.Negotiate(ctx); err != nil {
		return err
	}
	s.node.connected.Store(true)
	clock, err := s.node.readInfo(ctx, s.node.identify)
	if err != nil {
		return err
	}
	// If the engine's clock was set back, resuming at the old time would hide its events until the clock caught up.
	if feed := s.mirror.feed; feed.since.IsZero() || feed.since.After(clock) {
		feed.since = clock
	}
	return nil
}

// relistPeriodically reads everything again now and then, to find the changes whose events were lost.
func (s *session) relistPeriodically(ctx context.Context) {
	pool := s.node.pool
	lists := []events.Type{events.DaemonEventType, events.NetworkEventType, events.VolumeEventType, events.ImageEventType}
	for pause := pool.firstRelist(); s.awaitRelist(ctx, pause); pause = pool.relistInterval() {
		for _, list := range lists {
			if asksSwarm := list != events.ImageEventType; !asksSwarm || pool.policy.Electing == nil || !pool.policy.Electing() {
				s.await(func() { s.reread(ctx, list) })
			}
		}
		_ = s.mirror.Relist(ctx) // a failure brings the next round forward, and pings find an engine that is down
	}
}

// awaitRelist waits for pause, and reports whether the session still lasts. After a failed read it waits for at most
// minRelistInterval, and that limit doubles for as long as reads keep failing.
func (s *session) awaitRelist(ctx context.Context, pause time.Duration) bool {
	due, behind := time.After(pause), s.mirror.behind
	var soon <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-behind:
			limit := minRelistInterval << s.earlyRelists
			soon, behind = time.After(between(limit/2, limit)), nil
		case <-soon:
			s.earlyRelists++
			return true
		case <-due:
			if soon == nil {
				s.earlyRelists = 0
			}
			return true
		}
	}
}

// reread reads again the list that events of a type are about.
func (s *session) reread(ctx context.Context, stale events.Type) {
	var err error
	switch stale {
	case events.DaemonEventType:
		err = s.node.RefreshInfo(ctx)
	case events.ImageEventType:
		err = s.mirror.RefreshImages(ctx)
	default:
		err = s.mirror.RefreshResources(ctx, engine.Kind(stale))
	}
	s.mirror.noteFailedRead(err)
}

// await runs reads concurrently, and waits at most maxEventDelay for them. Slower ones finish in the background, so
// that one hung call does not hold up all of an engine's events.
func (s *session) await(reads ...func()) {
	if len(reads) == 0 {
		return
	}
	done := make(chan struct{}, len(reads))
	for _, read := range reads {
		s.tasks.Go(func() {
			read()
			done <- struct{}{}
		})
	}
	overdue := time.After(maxEventDelay)
	for range reads {
		select {
		case <-done:
		case <-overdue:
			return
		}
	}
}
