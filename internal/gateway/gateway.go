// Package gateway makes published TCP ports answer on a manager's machine too, which is
// where clients look for them: they take the host from DOCKER_HOST.
//
// Every manager runs one, from its own view of the containers. It stores nothing.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
)

// Config describes a gateway.
type Config struct {
	Addr netip.Addr
	// Agents reach the ports that are bound to a node's loopback. It may be nil.
	Agents *agent.Client
	// IsOwn reports whether an engine runs on this machine, and so opens its own ports here.
	IsOwn func(*engine.Engine) bool
	Log   logrus.FieldLogger
}

// Gateway is safe for concurrent use. The methods of a nil Gateway, which is one that is
// turned off, do nothing.
type Gateway struct {
	Config
	open  context.Context // ends at Close, and every connection with it
	close context.CancelFunc
	tasks sync.WaitGroup

	mu         sync.Mutex
	begun      bool // no port is opened before
	containers map[containerKey]*use
	doors      map[uint16]map[netip.Addr]*door
	// own counts, by port, the reasons to leave it to this machine's engine.
	own map[uint16]int
	// allocator knows the ports of every container, running or not.
	allocator allocator
}

type containerKey struct {
	engine *engine.Engine
	id     string
}

// use is what one container has been entered as.
type use struct {
	container *engine.Container
	ports     []uint16
	isOwn     bool
	backends  []*backend
	unreached []netip.AddrPort
}

// New returns a gateway that opens no port until Begin.
func New(config Config) *Gateway {
	open, closeAll := context.WithCancel(context.Background())
	return &Gateway{
		Config: config, open: open, close: closeAll, allocator: newAllocator(),
		containers: map[containerKey]*use{}, doors: map[uint16]map[netip.Addr]*door{}, own: map[uint16]int{},
	}
}

// Begin lets the gateway open ports. It is for when this machine's engine has been read: until
// then, any port may be one that it is about to want.
func (g *Gateway) Begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.begun = true
	g.adjustAll()
}

// Close ends all listening and all connections, and waits for that.
func (g *Gateway) Close() {
	if g == nil {
		return
	}
	g.close()
	g.Review()
	g.tasks.Wait()
}

// Set enters a container's present state, which is nil if it is gone. When Set returns, its
// ports are open or closed to match.
func (g *Gateway) Set(e *engine.Engine, id string, c *engine.Container) {
	if g == nil {
		return
	}
	is := g.useOf(c)
	key := containerKey{e, id}
	g.mu.Lock()
	defer g.mu.Unlock()
	was := g.containers[key]
	if delete(g.containers, key); is != nil {
		g.containers[key] = is
	}
	if is != nil && len(is.unreached) > 0 && (was == nil || len(was.unreached) == 0) {
		g.Log.WithField("container", c.Name).Warn(cannotReach(is.unreached[0]))
	}
	g.count(was, -1)
	g.count(is, +1)
	for _, u := range []*use{is, was} {
		if u != nil {
			for _, port := range u.ports {
				g.adjust(port)
			}
		}
	}
}

func (g *Gateway) useOf(c *engine.Container) *use {
	if c == nil || len(c.HostPorts) == 0 || c.Superseded() {
		return nil
	}
	// An own container that is stopped can be started with no word to this gateway: by its
	// restart policy, through another manager, or on the engine itself.
	u := &use{container: c, ports: fixedPorts(c.HostPorts), isOwn: g.IsOwn(c.Engine)}
	if !u.isOwn && c.State.Running() {
		u.backends, u.unreached = g.backendsOf(c)
	}
	return u
}

// count enters a use, or takes it out. The caller holds g.mu.
func (g *Gateway) count(u *use, change int) {
	if u == nil {
		return
	}
	tally(g.allocator.used, u.ports, change)
	if u.isOwn {
		tally(g.own, u.ports, change)
	}
	for _, b := range u.backends {
		port := b.at.Port()
		if g.doors[port] == nil {
			g.doors[port] = map[netip.Addr]*door{}
		}
		if g.doors[port][b.at.Addr()] == nil {
			g.doors[port][b.at.Addr()] = &door{at: b.at}
		}
		g.doors[port][b.at.Addr()].enter(b, change > 0)
	}
}

func tally(counts map[uint16]int, ports []uint16, change int) {
	for _, port := range ports {
		if counts[port] += change; counts[port] == 0 {
			delete(counts, port)
		}
	}
}

// adjust listens on a port, or stops. The caller holds g.mu.
func (g *Gateway) adjust(port uint16) {
	for addr, d := range g.doors[port] {
		switch wanted := g.begun && g.own[port] == 0 && g.open.Err() == nil && slices.ContainsFunc(d.backends, (*backend).isOnHealthyNode); {
		case wanted && d.listener == nil:
			g.listen(d)
		case !wanted && d.listener != nil:
			_ = d.listener.Close()
			d.listener = nil
		}
		if len(d.backends) == 0 {
			delete(g.doors[port], addr)
		}
	}
	if len(g.doors[port]) == 0 {
		delete(g.doors, port)
	}
}

func (g *Gateway) adjustAll() {
	for port := range g.doors {
		g.adjust(port)
	}
}

func (g *Gateway) listen(d *door) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(d.at))
	if err != nil {
		if !d.warned {
			g.Log.WithField("container", d.backends[0].container.Name).Warn(cannotOpen(d.at, err))
		}
		d.warned = true
		return
	}
	d.listener, d.warned = listener, false
	g.tasks.Go(func() { g.accept(d, listener) })
}

func cannotOpen(at netip.AddrPort, err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Sprintf("The gateway cannot open %s (%v): until it can, the port answers only at the container's node", at, err)
}

// Review opens the ports that it could not before, and follows the health of their nodes.
func (g *Gateway) Review() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.adjustAll()
}

// Yield leaves a container's ports to this machine's engine, if it is about to start there.
// That matters for one that was rescheduled from there, and so keeps no port.
func (g *Gateway) Yield(c *engine.Container) (release func()) {
	if g == nil || len(c.HostPorts) == 0 || !g.IsOwn(c.Engine) {
		return func() {}
	}
	ports := fixedPorts(c.HostPorts)
	keep := func(change int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		tally(g.own, ports, change)
		for _, port := range ports {
			g.adjust(port)
		}
	}
	keep(+1)
	return func() { keep(-1) }
}

// Warnings tells of a new container's ports that will not answer at the gateway. A start
// has no way to say so.
func (g *Gateway) Warnings(c *engine.Container) (warnings []string) {
	const most = 3
	if g == nil || c == nil || len(c.HostPorts) == 0 || g.IsOwn(c.Engine) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	backends, unreached := g.backendsOf(c)
	for _, bound := range unreached[:min(len(unreached), most)] {
		warnings = append(warnings, cannotReach(bound))
	}
	for _, b := range backends {
		if d := g.doors[b.at.Port()][b.at.Addr()]; d != nil && d.listener != nil || len(warnings) == most {
			continue
		}
		if !g.begun {
			warnings = append(warnings, cannotOpen(b.at, errors.New("the manager's own engine has yet to be read")))
		} else if g.own[b.at.Port()] > 0 {
			warnings = append(warnings, cannotOpen(b.at, errors.New("a container on the manager's own engine has the port")))
		} else if err := probe(b.at); err != nil {
			warnings = append(warnings, cannotOpen(b.at, err))
		}
	}
	return warnings
}

// probe fails if an address cannot be listened on.
func probe(at netip.AddrPort) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	return listener.Close()
}
