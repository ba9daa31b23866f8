package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// Owner decides what an engine is to the cluster, and is told of its changes.
//
// The methods that report changes are called one at a time, with the engine's lock held. They must not block, and
// must not call a method of the engine that does I/O or takes that lock.
type Owner interface {
	// Admit is asked before each connection. It returns the labels that the node has besides its engine's own.
	Admit(context.Context) (map[string]string, error)
	// Identify is asked next, and may turn the engine away with ErrDuplicate.
	Identify(context.Context, Identity) error
	// Name turns the engine's host name into the node's unique name.
	Name(ctx context.Context, hostname string) (string, error)

	StatusChanged(was, is *Status)
	mirrorListener
}

// Engine is what a manager knows of one Docker engine, and the client that calls it. It is safe for concurrent use.
type Engine struct {
	// ID is the node's identity, which outlasts its name and address.
	ID string

	*Client
	*Mirror
	*Watcher
	*Breaker

	// mu guards the status, the Mirror and the Watcher. They share one lock so that the owner hears of all changes
	// one at a time, in the order in which they happened. It is never held across I/O.
	mu     sync.Mutex
	status *statusCell
	pool   *Pool
	owner  Owner

	connected   atomic.Bool                       // set from the engine's first answer until the session has ended
	extraLabels atomic.Pointer[map[string]string] // from the owner's last Admit
}

// New returns a Pending engine, which waits for Run and for [Watcher.Found]. The name and the address are the last
// known ones, if any.
func (p *Pool) New(id, name, addr string, owner Owner) *Engine {
	status, suspect := newStatusCell(name, addr, p.policy.FailureLimit, owner), make(chan struct{}, 1)
	e := &Engine{ID: id, status: status, pool: p, owner: owner}
	e.Client = NewClient(p.conns, status.nameOrAddr, func() { signal(suspect) })
	e.Mirror = newMirror(e, &e.mu, status, owner, p.listingWidth)
	e.Watcher = newWatcher(e.Client, &e.mu, status, suspect)
	e.Breaker = &Breaker{mu: &e.mu, status: status}
	return e
}

// Status returns what is known of the engine. The result never changes.
func (e *Engine) Status() *Status { return e.status.Load() }

// Name returns the node's name, which is empty until it is known.
func (e *Engine) Name() string { return e.Status().Name }

// Healthy reports whether the engine has been read in full, and answers.
func (e *Engine) Healthy() bool { return e.Status().State == Healthy }

// Loading reports whether the engine has answered, and is being read in full just now.
func (e *Engine) Loading() bool { return e.connected.Load() && !e.Healthy() }

// TakesWork reports whether the engine may be chosen for something new.
func (e *Engine) TakesWork() bool {
	status := e.Status()
	return status.State == Healthy && !status.Cordoned && !status.Trouble.PassedOver
}

// Amend replaces what operators have set for the node.
func (e *Engine) Amend(amendment Amendment) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status.amend(amendment)
}

// signal wakes the one goroutine that waits on c, whose capacity is 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// drain empties c, whose capacity is 1.
func drain[T any](c <-chan T) {
	select {
	case <-c:
	default:
	}
}
