// Package view is what a manager knows of its engines.
//
// The [Roster] lists the engines. An [Engine] holds the client that calls one of them, a [Mirror] of its containers,
// images, volumes and networks, a [Watcher] that decides whether it is healthy, and a [Breaker] that keeps new work
// from it while its containers fail. [Engine.Run] keeps the mirror and the health up to date.
//
// The engine is the truth, and the mirror is only a copy. An event is a hint to read again, and everything is listed
// anew after each reconnect and on a jittered timer.
//
// The packages below this one join the engines' mirrors into a view of the cluster: inventory indexes the containers,
// lookup finds them for clients, eventlog merges the events, execs tracks the execs, and saved keeps the mirrors on
// disk. Package present rewrites an engine's documents for clients.
package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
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
	// ContainerChanged has a nil was for a new container, and a nil is for a removed one.
	ContainerChanged(was, is *Container)
	ImagesChanged(was, is []*Image)
	ResourcesChanged(kind engine.Kind, was, is []*Resource)
	// Event is called once the mirror shows the change that the event reports.
	Event(*Event)
}

// Engine is what a manager knows of one Docker engine, and the client that calls it. It is safe for concurrent use.
type Engine struct {
	// ID is the node's identity, which outlasts its name and address.
	ID string

	*engine.Client
	Mirror  *Mirror
	Watcher *Watcher
	Breaker *Breaker

	*core
	amendment   Amendment                         // guarded by mu
	connected   atomic.Bool                       // set from the engine's first answer until the session has ended
	extraLabels atomic.Pointer[map[string]string] // from the owner's last Admit
}

// core is what an Engine shares with its Mirror, Watcher and Breaker.
type core struct {
	pool   *Pool
	owner  Owner
	client *engine.Client
	ticks  atomic.Uint64
	// mu is the engine's lock, which is never held across I/O. The parts share it so that the owner hears of all
	// changes one at a time, in the order in which they happened.
	mu     sync.Mutex
	status atomic.Pointer[Status] // anyone may load it, but it is stored with mu held
}

// New returns a Pending engine, which waits for Run and for [Watcher.Found]. The name and the address are the last
// known ones, if any.
func (p *Pool) New(id, name, addr string, owner Owner) *Engine {
	e, now := &Engine{ID: id, core: &core{pool: p, owner: owner}}, time.Now()
	e.status.Store(&Status{Info: engine.Info{Name: name}, Addr: addr, State: Pending, UpdatedAt: now, Since: now})
	nameOrAddr := func() string { return cmp.Or(e.Name(), e.Status().Addr) }
	e.client = engine.NewClient(p.conns, nameOrAddr, func() { signal(e.Watcher.suspect) })
	e.Client, e.Mirror, e.Breaker = e.client, newMirror(e), &Breaker{e.core}
	e.Watcher = &Watcher{
		core: e.core, endSession: func(error) {}, moved: make(chan struct{}, 1), suspect: make(chan struct{}, 1),
	}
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

// ErrDuplicate marks an engine that is in the cluster as another node. Its mirror is emptied.
var ErrDuplicate = errors.New("the engine has joined twice")

// Identity tells engines apart, by whichever address they are reached. Clones of a machine may share the engine's ID
// and the host name, but an engine normally creates a new bridge network each time that it starts.
type Identity struct{ EngineID, Hostname, BridgeID string }

// RefreshInfo reads what the engine says of itself again.
func (e *Engine) RefreshInfo(ctx context.Context) error {
	_, err := e.readInfo(ctx, func(context.Context, *engine.Info) error { return nil })
	return err
}

// RefreshLabels asks the owner again for the labels that the node has besides its engine's own.
func (e *Engine) RefreshLabels(ctx context.Context) error {
	was := e.extraLabels.Load()
	labels, err := e.owner.Admit(ctx)
	if err != nil || was == nil || maps.Equal(*was, labels) || !e.extraLabels.CompareAndSwap(was, &labels) {
		return err
	}
	if err = e.RefreshInfo(ctx); err != nil {
		e.extraLabels.CompareAndSwap(&labels, was) // so that the next call finds the change again
	}
	return err
}

// identify has the owner check that the engine is not in the cluster already.
func (e *Engine) identify(ctx context.Context, info *engine.Info) error {
	call := engine.Call{Path: "/networks/bridge", Query: url.Values{"scope": {"local"}}}
	bridge, err := engine.Decode[struct{ ID string }](ctx, e, call)
	if err != nil && !engine.Refused(err) { // an engine may run without a bridge
		return err
	}
	return e.owner.Identify(ctx, Identity{EngineID: info.EngineID, Hostname: info.Name, BridgeID: bridge.ID})
}

// readInfo updates the status from the engine's answer, if check accepts it. It returns the engine's time.
func (e *Engine) readInfo(ctx context.Context, check func(context.Context, *engine.Info) error) (time.Time, error) {
	var extraLabels map[string]string
	if admitted := e.extraLabels.Load(); admitted != nil {
		extraLabels = *admitted
	}
	info, clock, err := e.Client.ReadInfo(ctx, extraLabels)
	if err != nil {
		return clock, err
	}
	if info.IP, err = resolve(ctx, e.Status().Addr); err != nil {
		return clock, err
	}
	if err := check(ctx, &info); err != nil {
		return clock, err
	}
	if info.Name, err = e.owner.Name(ctx, info.Name); err != nil {
		return clock, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setInfo(info)
	return clock, nil
}

// resolve returns the IP address of addr's host, an IPv4 one if there is any.
func resolve(ctx context.Context, addr string) (netip.Addr, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.Addr{}, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return slices.MinFunc(ips, func(a, b netip.Addr) int {
		return cmp.Compare(a.Unmap().BitLen(), b.Unmap().BitLen())
	}).Unmap(), nil
}
