package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// probeTimeout is the time that an engine has to answer a ping. Each failure
// adds a second, so that a busy engine is avoided soon but given up on late.
const probeTimeout = 2 * time.Second

// State is an engine's health in a word.
type State string

// An engine is Pending until it has been read in full once.
const (
	Pending   State = "Pending"
	Healthy   State = "Healthy"
	Unhealthy State = "Unhealthy"
)

// Status is what is known of an engine at one moment.
type Status struct {
	Info
	Addr  string
	State State
	// Health falls from 100 with each failure, and is 0 unless State is Healthy.
	Health int
	// Err is the last failure, or nil if the engine has answered since.
	Err       error
	UpdatedAt time.Time
	// Since is when State last changed.
	Since    time.Time
	Cordoned bool
	// Trouble is zero unless State is Healthy: an engine that comes back gets a fresh start.
	Trouble Trouble

	failures int
}

// updateStatus publishes a changed copy of the status. The caller holds e.mu.
func (e *Engine) updateStatus(change func(*Status)) {
	was := e.Status()
	is := *was
	change(&is)
	is.Health, is.UpdatedAt = 0, time.Now()
	if is.State != was.State {
		is.Since, is.Trouble = is.UpdatedAt, Trouble{}
	}
	if is.State == Healthy {
		is.Health = 100 - is.failures*100/e.pool.policy.FailureLimit
	}
	e.status.Store(&is)
	e.owner.StatusChanged(was, &is)
}

// recordFailures counts n failures. At the limit, the session and the calls
// that wait for an answer are given up. The caller holds e.mu.
func (e *Engine) recordFailures(n int, err error) {
	if quiet, ok := errors.AsType[*silence](err); ok {
		err = quiet.cause // the status already says which node this is
	}
	limit := e.pool.policy.FailureLimit
	e.updateStatus(func(s *Status) {
		s.failures, s.Err = min(s.failures+n, limit), err
		if s.failures == limit && s.State == Healthy {
			s.State = Unhealthy
		}
	})
	if route := e.route.Load(); route != nil && e.Status().failures == limit {
		route.giveUp(fmt.Errorf("stopped answering: %w", err))
		e.endSession(err)
	}
}

// recordSuccess makes the engine Healthy, unless the session has ended meanwhile.
func (e *Engine) recordSuccess(session context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.Status(); session.Err() == nil && (s.State != Healthy || s.failures > 0) {
		e.updateStatus(func(s *Status) { s.State, s.failures, s.Err = Healthy, 0, nil })
	}
}

func (e *Engine) recordFailure(ctx context.Context, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case e.missed != nil:
		e.lose(e.missed)
	default:
		e.recordFailures(1, err)
	}
}

// probe pings the engine now and then, and at once when it is suspect. Pings
// alone decide its State: a slow answer to a hard question is no failure.
func (s *session) probe(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-s.suspect:
		case <-time.After(s.pool.nextProbe()):
		}
		if err := s.ping(ctx); err != nil {
			s.recordFailure(ctx, err)
			signal(s.suspect)
		} else if s.loaded.Load() {
			s.recordSuccess(ctx)
		}
	}
}

func (e *Engine) ping(ctx context.Context) error {
	timeout := probeTimeout + time.Duration(e.Status().failures)*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer to a ping within %s", timeout))
	defer cancel()
	_, err := e.Fetch(ctx, Call{Path: "/_ping"})
	return err
}

// WhileHealthy returns a context that also ends when the engine is given up on.
// It is for streams that are of no use unless they arrive whole.
func (e *Engine) WhileHealthy(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	route := e.route.Load()
	if route == nil {
		cancel(e.noAnswer(ErrUnreachable))
		return ctx, func() {}
	}
	stop := context.AfterFunc(route.alive, func() { cancel(e.noAnswer(context.Cause(route.alive))) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
