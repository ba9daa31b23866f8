package view

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// probeTimeout is the time that an engine has to answer a ping. Each failure adds a second, so that a busy engine is
// soon avoided, but is given longer before it counts as Unhealthy.
const probeTimeout = 2 * time.Second

var errMoved = errors.New("the node's endpoint changed")

// A Watcher decides whether an engine is Healthy, from the engine's answers to pings and from discovery's reports
// of its host.
type Watcher struct {
	*core
	moved   chan struct{} // signalled to start a new session at once
	suspect chan struct{} // signalled to ping at once

	// The engine's lock guards the rest.
	endpoint   *engine.Endpoint // nil while the node is absent
	maybeLost  error            // set while the node is reported to be gone, but still answers
	endSession context.CancelCauseFunc
}

// Found says where the engine is. The manager connects to it anew.
func (w *Watcher) Found(endpoint engine.Endpoint) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endpoint, w.maybeLost = &endpoint, nil
	w.restartSession()
	w.updateStatus(func(s *Status) {
		s.Addr = endpoint.Addr
		if s.State == Pending { // earlier failures say nothing about this endpoint
			s.failures, s.Err = 0, nil
		}
	})
}

// Present reports whether the engine has been found, and not lost since.
func (w *Watcher) Present() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.endpoint != nil
}

// Lost says that the engine's host is gone. The manager does not connect to it again until Found.
func (w *Watcher) Lost(reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lose(reason)
}

// MaybeLost is Lost for a report that may be false. An engine that still answers stays in use. It is lost at its
// first failure, unless Found is called before that.
func (w *Watcher) MaybeLost(reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.status.Load(); s.State != Healthy || s.failures > 0 {
		w.lose(reason)
		return
	}
	w.maybeLost = reason
	signal(w.suspect)
}

// GiveUp makes the engine Unhealthy now, for a reason that pings would be slow to find. The manager reconnects as it
// does after any other failure.
func (w *Watcher) GiveUp(reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.countFailures(w.pool.policy.FailureLimit, reason)
}

// beginSession points the client at the engine, and reports false if the node is absent. The watcher calls end when
// the engine moves or stops answering.
func (w *Watcher) beginSession(end context.CancelCauseFunc) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	drain(w.moved) // this session already uses the new endpoint
	if w.endpoint != nil {
		w.endSession = end
		w.client.Connect(*w.endpoint)
	}
	return w.endpoint != nil
}

// restartSession ends the session without counting a failure. The caller holds w.mu.
func (w *Watcher) restartSession() {
	w.endSession(errMoved)
	signal(w.moved)
}

// lose forgets the endpoint. The caller holds w.mu.
func (w *Watcher) lose(reason error) {
	w.endpoint, w.maybeLost = nil, nil
	w.endSession(errMoved)
	w.countFailures(w.pool.policy.FailureLimit, reason)
}

// countFailures adds n failures. At the limit, it ends the session and fails the calls that are waiting for an
// answer. The caller holds w.mu.
func (w *Watcher) countFailures(n int, err error) {
	if noAnswer, ok := errors.AsType[*engine.NoAnswerError](err); ok {
		err = noAnswer.Cause // the status already says which node this is
	}
	limit := w.pool.policy.FailureLimit
	w.updateStatus(func(s *Status) {
		s.failures, s.Err = min(s.failures+n, limit), err
		if s.failures == limit && s.State == Healthy {
			s.State = Unhealthy
		}
	})
	if w.status.Load().failures == limit {
		w.client.Abandon(fmt.Errorf("stopped answering: %w", err))
		w.endSession(err)
	}
}

// recordFailure counts a failure, unless ctx has ended, which would explain it.
func (w *Watcher) recordFailure(ctx context.Context, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case w.maybeLost != nil:
		w.lose(w.maybeLost)
	default:
		w.countFailures(1, err)
	}
}

// recordSuccess makes the engine Healthy, unless the session has ended meanwhile.
func (w *Watcher) recordSuccess(session context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.status.Load(); session.Err() == nil && (s.State != Healthy || s.failures > 0) {
		w.updateStatus(func(s *Status) { s.State, s.failures, s.Err = Healthy, 0, nil })
	}
}

// probe pings the engine now and then, and at once when a call was slow or failed. Only pings count as failures,
// since a slow answer to an expensive call is none. A success counts only once loaded reports true.
func (w *Watcher) probe(ctx context.Context, loaded func() bool) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-w.suspect:
		case <-time.After(w.pool.nextProbe()):
		}
		if err := w.ping(ctx); err != nil {
			w.recordFailure(ctx, err)
			signal(w.suspect)
		} else if loaded() {
			w.recordSuccess(ctx)
		}
	}
}

func (w *Watcher) ping(ctx context.Context) error {
	timeout := probeTimeout + time.Duration(w.status.Load().failures)*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer to a ping within %s", timeout))
	defer cancel()
	_, err := w.client.Fetch(ctx, engine.Call{Path: "/_ping"})
	return err
}
