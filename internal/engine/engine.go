// Package engine is a manager's link to one Docker engine: a client for its
// API, and a watcher that mirrors its contents and its health.
//
// The engine is the truth. Its events are only hints to read again, and
// everything is listed anew after each reconnect and on a jittered timer.
package engine

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Endpoint is where an engine can be reached.
type Endpoint struct {
	// Addr is the host and port that Dial connects to.
	Addr string
	Dial func(context.Context) (net.Conn, error)
}

// Owner decides what an engine is to the cluster, and hears of its changes.
// The methods that report changes are called one at a time. They must not
// block, and may call no method of the Engine that does I/O.
type Owner interface {
	// Admit is asked before each connection. It returns the labels that the
	// node has besides its engine's own.
	Admit(context.Context) (map[string]string, error)
	// Identify is asked next, and may turn the engine away with ErrDuplicate.
	Identify(context.Context, Identity) error
	// Name turns the engine's host name into the node's unique name.
	Name(ctx context.Context, hostname string) (string, error)

	StatusChanged(was, is *Status)
	// ContainerChanged has a nil was for a new container and a nil is for a
	// removed one.
	ContainerChanged(was, is *Container)
	ImagesChanged(was, is []*Image)
	ResourcesChanged(kind Kind, was, is []*Resource)
	// Event is called once the mirror shows what the event tells of.
	Event(*Event)
}

// Engine is one Docker engine. Its methods are safe for concurrent use.
type Engine struct {
	// ID is the node's identity, which outlasts its name and address.
	ID string

	pool  *Pool
	owner Owner

	status  atomic.Pointer[Status]
	route   atomic.Pointer[route]
	wasRead atomic.Bool
	// connected is set from the engine's first answer until the session has ended.
	connected atomic.Bool
	// admittedWith has the node's labels besides the engine's own.
	admittedWith atomic.Pointer[map[string]string]

	images    *collection[*Image]
	resources map[Kind]*collection[*Resource]
	aliases   aliases
	fabricOwn atomic.Pointer[[]*Resource] // the networks that resources leaves out

	moved   chan struct{} // the endpoint has changed
	suspect chan struct{} // a call was slow or failed: probe now
	behind  chan struct{} // a read failed: list again soon
	listed  chan listing  // the latest listing that has left events untold; sent to under mu

	largeAnswer chan struct{} // a lock that can be given up on, held while one is read

	// eventsSince is where the event stream resumes, on the engine's clock.
	// Only Run's goroutines touch it, one session after another.
	eventsSince time.Time

	mu         sync.Mutex // guards the rest and orders calls to owner; never held across I/O
	endpoint   *Endpoint  // nil while the node is absent
	missed     error      // set while the node is reported to be gone, and yet answers
	endSession context.CancelCauseFunc
	containers map[string]*Container
	counts     Counts
	reads      reads
	amendment  Amendment
	changedAt  time.Time              // of the mirror, on the engine's clock
	untold     map[string]discrepancy // by container ID
}

// Status returns what is known of the engine. The result never changes.
func (e *Engine) Status() *Status { return e.status.Load() }

// Name returns the node's name, which is empty until it is known.
func (e *Engine) Name() string { return e.Status().Name }

// Healthy reports whether the engine has been read, and answers.
func (e *Engine) Healthy() bool { return e.Status().State == Healthy }

// Found says where the engine is. It is connected to afresh.
func (e *Engine) Found(endpoint Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.endpoint, e.missed = &endpoint, nil
	e.endSession(errMoved)
	e.updateStatus(func(s *Status) {
		s.Addr = endpoint.Addr
		if s.State == Pending { // what went wrong before says nothing of this endpoint
			s.failures, s.Err = 0, nil
		}
	})
	signal(e.moved)
}

// Present reports whether the engine has been found, and not lost since.
func (e *Engine) Present() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.endpoint != nil
}

// Lost says that the engine's host is gone. It is left alone until Found.
func (e *Engine) Lost(reason error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lose(reason)
}

// Missed is Lost for a report that may be false. An engine that answers stays in use, and
// is lost at its first failure, unless it is Found before.
func (e *Engine) Missed(reason error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.Status(); s.State != Healthy || s.failures > 0 {
		e.lose(reason)
		return
	}
	e.missed = reason
	signal(e.suspect)
}

// lose is called with e.mu held.
func (e *Engine) lose(reason error) {
	e.endpoint, e.missed = nil, nil
	e.endSession(errMoved)
	e.recordFailures(e.pool.policy.FailureLimit, reason)
}

// GiveUp makes the engine Unhealthy now, for a reason that its pings would be slow to find.
// It recovers as ever.
func (e *Engine) GiveUp(reason error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recordFailures(e.pool.policy.FailureLimit, reason)
}

// signal wakes the one goroutine that waits on c, whose capacity is 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
