package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
)

const (
	firstRetry = 100 * time.Millisecond
	// greetingTimeout bounds each of the cheap calls that open a session.
	greetingTimeout = 10 * time.Second
	// steadySession is how long a session must last to reset the backoff.
	steadySession = 5 * time.Second
)

// ErrStopped is the last error of an engine that is no longer watched.
var ErrStopped = errors.New("the manager is stopping, or the node was removed")

var errMoved = errors.New("the node's endpoint changed")

// Run watches the engine until ctx ends, and then tells the owner that all it
// held is gone.
func (e *Engine) Run(ctx context.Context) {
	e.pool.running.Add(1)
	defer e.pool.running.Add(-1)
	defer e.clear()

	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, e.pool.probeInterval(), maxRetry) {
		began := time.Now()
		var retry <-chan time.Time
		if err := e.runSession(ctx); !errors.Is(err, errMoved) {
			e.recordFailure(ctx, err)
			if errors.Is(err, ErrDuplicate) {
				e.vacate()
			}
			if time.Since(began) > steadySession {
				pause = firstRetry
			}
			retry = time.After(between(pause/2, pause))
		}
		select {
		case <-ctx.Done():
		case <-e.moved:
		case <-retry:
		}
	}
}

// session is one unbroken spell of watching an engine.
type session struct {
	*Engine
	end    context.CancelCauseFunc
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
	s := &session{Engine: e, end: end, events: make(chan *Event, eventQueueSize)}
	defer e.connected.Store(false)
	defer s.tasks.Wait()
	defer end(nil)

	if !e.beginSession(end) {
		return errMoved
	}
	if err := s.load(ctx); err != nil {
		end(err)
		return context.Cause(ctx)
	}
	s.loaded.Store(true)
	e.noteLoad()
	e.recordSuccess(ctx)

	s.tasks.Go(func() { s.relistPeriodically(ctx) })
	s.followEvents(ctx)
	return context.Cause(ctx)
}

// beginSession reports whether there is an endpoint to connect to.
func (e *Engine) beginSession(end context.CancelCauseFunc) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-e.moved: // this session already uses the new endpoint
	default:
	}
	if e.endpoint == nil {
		return false
	}
	select {
	case <-e.listed: // the events that it left untold may yet be replayed
	default:
	}
	e.endSession = end
	e.reroute(e.endpoint)
	return true
}

// load reads everything. It subscribes before it lists, so that no change falls
// between the listing and the events.
func (s *session) load(ctx context.Context) error {
	done, err := s.pool.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := s.greet(ctx); err != nil {
		return err
	}
	s.tasks.Go(func() { s.probe(ctx) })
	s.tasks.Go(func() { s.end(s.readEvents(ctx)) })

	// Containers are presented with their networks' IDs, so those come first.
	for _, kind := range []Kind{Network, Volume} {
		if err := s.RefreshResources(ctx, kind); err != nil {
			return err
		}
	}
	if err := s.relistContainers(ctx, inspectAll); err != nil {
		return err
	}
	return s.RefreshImages(ctx)
}

func (s *session) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	labels, err := s.owner.Admit(ctx)
	if err != nil {
		return err
	}
	s.admittedWith.Store(&labels)
	if err := s.negotiate(ctx); err != nil {
		return err
	}
	s.connected.Store(true)
	clock, err := s.readInfo(ctx, s.identify)
	if err != nil {
		return err
	}
	// A clock that was set back would otherwise hide events until it caught up.
	if s.eventsSince.IsZero() || s.eventsSince.After(clock) {
		s.eventsSince = clock
	}
	return nil
}

// relistPeriodically repairs what events missed.
func (s *session) relistPeriodically(ctx context.Context) {
	for pause := s.pool.firstRelist(); s.awaitRelist(ctx, pause); pause = s.pool.relistInterval() {
		for _, list := range []events.Type{events.DaemonEventType, events.NetworkEventType, events.VolumeEventType, events.ImageEventType} {
			if asksSwarm := list != events.ImageEventType; asksSwarm && s.pool.policy.Electing != nil && s.pool.policy.Electing() {
				continue
			}
			s.await(func() { s.reread(ctx, list) })
		}
		_ = s.Relist(ctx) // a failure brings the next round forward; if it is the engine's, the probe finds it
	}
}

// awaitRelist waits for pause, or for no longer than a small cluster would once a read has
// failed; twice that if reads keep failing, and so on. It reports whether the session still lasts.
func (s *session) awaitRelist(ctx context.Context, pause time.Duration) bool {
	due, behind := time.After(pause), s.behind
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

// reread reads again all that events of a type are about.
func (s *session) reread(ctx context.Context, stale events.Type) {
	var err error
	switch stale {
	case events.DaemonEventType:
		err = s.RefreshInfo(ctx)
	case events.ImageEventType:
		err = s.RefreshImages(ctx)
	default:
		err = s.RefreshResources(ctx, Kind(stale))
	}
	s.noteFailedRead(err)
}

// noteFailedRead brings the next listing forward, if err leaves the mirror behind.
func (e *Engine) noteFailedRead(err error) {
	if err != nil && !errdefs.IsNotFound(err) && !errors.Is(err, context.Canceled) {
		signal(e.behind)
	}
}

// await runs reads side by side, and leaves those that are slow to finish on their
// own, so that one hung call does not hold up all the news of an engine.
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
	overdue := time.After(eventPatience)
	for range reads {
		select {
		case <-done:
		case <-overdue:
			return
		}
	}
}

// clear empties the mirror for good.
func (e *Engine) clear() {
	e.Lost(ErrStopped)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, container := range e.containers {
		e.owner.ContainerChanged(container, nil)
	}
	e.containers, e.counts = nil, Counts{}
	if route := e.route.Load(); route != nil {
		route.calls.Close()
	}
	e.images.set(nil)
	for _, resources := range e.resources {
		resources.set(nil)
	}
}

// cleared reports whether Run has ended. The caller holds e.mu.
func (e *Engine) cleared() bool { return e.containers == nil }
