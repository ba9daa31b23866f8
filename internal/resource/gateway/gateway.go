// Package gateway forwards published TCP ports from a manager's machine to the containers' nodes. Clients look for
// the ports on that machine, because they take the host name from DOCKER_HOST.
//
// Every manager runs its own gateway, from its own view of the containers.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/docker/go-connections/nat"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Config describes a gateway.
type Config struct {
	Addr netip.Addr
	// ManagerID is the ID of the manager on this machine.
	ManagerID string
	// File records, across restarts, the owner of each port that several services publish.
	File string
	// Agents is used to reach ports that are bound to a node's loopback address. It may be nil.
	Agents  *agent.Client
	Engines *view.Roster
	Log     logrus.FieldLogger
}

// Gateway is safe for concurrent use. A nil Gateway is turned off, and its methods do nothing.
type Gateway struct {
	Config
	ownIPs []netip.Addr
	open   context.Context // ends at Close, which ends every connection
	close  context.CancelFunc
	tasks  sync.WaitGroup

	// opening is held while ports are opened and closed, and is taken before mu. That I/O is never done under mu,
	// because engines hold locks of their own while they report changes.
	opening sync.Mutex
	changed chan struct{} // capacity 1

	mu         sync.Mutex
	begun      bool // No port is opened until this is set.
	containers map[containerKey]*publisher
	frontends  map[netip.AddrPort]*frontend
	owners     map[uint16]*ownership
	saved      savedOwners
	// dirty has the frontends that may have to be opened or closed.
	dirty map[*frontend]bool
	// shut has the ports that have backends and are not open.
	shut map[uint16]bool
	// yielded counts, by port, the starts in progress on this machine's engine.
	yielded map[uint16]int
	// used counts the ports of every container, running or not, and of the creates that are under way.
	used map[uint16]int
	// nextPort is an offset into the gateway's own range, so that a freed port is not reused at once.
	nextPort int
}

type containerKey struct {
	engine *view.Engine
	id     string
}

// publisher is a container that publishes ports, as the gateway last saw it.
type publisher struct {
	container *view.Container
	ports     []uint16
	local     []uint16 // those of its ports that would answer on this machine
	service   string
	isOwn     bool
	backends  []*backend
	unreached []netip.AddrPort // the bindings that cannot be forwarded
}

// New returns a gateway that opens no port yet.
func New(config Config) *Gateway {
	open, closeAll := context.WithCancel(context.Background())
	return &Gateway{
		Config: config, ownIPs: append(LocalAddrs(), config.Addr),
		open: open, close: closeAll, changed: make(chan struct{}, 1), nextPort: rand.IntN(lastPort - firstPort),
		saved: loadOwners(config), containers: map[containerKey]*publisher{},
		frontends: map[netip.AddrPort]*frontend{}, owners: map[uint16]*ownership{},
		dirty: map[*frontend]bool{}, shut: map[uint16]bool{}, yielded: map[uint16]int{}, used: map[uint16]int{},
	}
}

// begin lets the gateway open ports.
func (g *Gateway) begin() {
	g.mu.Lock()
	if !g.begun && g.open.Err() == nil {
		g.begun = true
		g.tasks.Go(g.followChanges)
	}
	g.mu.Unlock()
	g.Review()
}

func (g *Gateway) followChanges() {
	for {
		select {
		case <-g.changed:
			g.Flush()
		case <-g.open.Done():
			return
		}
	}
}

// Close closes all ports and connections, and waits until they are closed.
func (g *Gateway) Close() {
	if g == nil {
		return
	}
	g.close()
	g.Review()
	g.Flush()
	g.tasks.Wait()
}

// Set records a container's current state, which is nil if it is gone. It does no I/O: the container's ports are
// opened or closed a moment later, or by Flush.
func (g *Gateway) Set(e *view.Engine, id string, c *view.Container) {
	if g == nil {
		return
	}
	is := g.publisherOf(c)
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
	for _, p := range []*publisher{is, was} {
		if p == nil {
			continue
		}
		for _, port := range p.local {
			if owner := g.owners[port]; owner != nil && len(owner.publishers) > 0 {
				if was == nil && g.saved.hadBeforeRestart(port, is) {
					owner.service, owner.since = is.service, time.Time{}
				}
				owner.elect(was, is)
			} else {
				delete(g.owners, port)
			}
			g.saved.note(port, g.owners[port].contendedOwner())
		}
		g.markDirty(p.local)
	}
}

func (g *Gateway) publisherOf(c *view.Container) *publisher {
	if c == nil || len(c.HostPorts) == 0 || c.Superseded() {
		return nil
	}
	p := &publisher{container: c, ports: fixedPorts(c.HostPorts), service: serviceOf(c), isOwn: g.IsOwn(c.Engine)}
	if p.isOwn {
		p.local = p.ports
		return p
	}
	backends, unreached := g.backendsOf(c)
	for _, b := range backends {
		b.service, p.local = p.service, append(p.local, b.at.Port())
	}
	if c.State.Running() {
		p.backends, p.unreached = backends, unreached
	}
	return p
}

// count adds a publisher if change is +1, and removes it if change is -1. The caller holds g.mu.
func (g *Gateway) count(p *publisher, change int) {
	if p == nil {
		return
	}
	tally(g.used, p.ports, change)
	for _, port := range p.local {
		if g.owners[port] == nil {
			g.owners[port] = &ownership{}
		}
		if owner := g.owners[port]; change > 0 {
			owner.publishers = append(owner.publishers, p)
		} else {
			owner.publishers = slices.DeleteFunc(owner.publishers, func(other *publisher) bool { return other == p })
		}
	}
	for _, b := range p.backends {
		if g.frontends[b.at] == nil {
			g.frontends[b.at] = &frontend{at: b.at}
		}
		g.frontends[b.at].set(b, change > 0)
	}
}

func tally(counts map[uint16]int, ports []uint16, change int) {
	for _, port := range ports {
		if counts[port] += change; counts[port] == 0 {
			delete(counts, port)
		}
	}
}

// markDirty schedules ports to be opened or closed, at both addresses that a frontend can have. The caller holds g.mu.
func (g *Gateway) markDirty(ports []uint16) {
	for _, port := range ports {
		for _, addr := range []netip.Addr{g.Addr, loopback} {
			if f := g.frontends[netip.AddrPortFrom(addr, port)]; f != nil {
				g.dirty[f] = true
			}
		}
	}
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Flush opens and closes ports to match all earlier calls of Set, and returns when that is done.
func (g *Gateway) Flush() {
	if g == nil {
		return
	}
	g.opening.Lock()
	defer g.opening.Unlock()
	for f, b := range g.takeDirty() {
		switch {
		case b != nil && f.listener == nil:
			g.listen(f, b.container)
		case b == nil && f.listener != nil:
			_ = f.listener.Close()
			f.listener = nil
		}
		g.noteOutcome(f)
	}
}

// takeDirty returns the dirty frontends. Each maps to a backend for which it should be open, or to
// nil if it should be closed.
func (g *Gateway) takeDirty() map[*frontend]*backend {
	g.mu.Lock()
	defer g.mu.Unlock()
	frontends := map[*frontend]*backend{}
	for f := range g.dirty {
		owner := g.owners[f.at.Port()]
		mayOpen := g.begun && g.open.Err() == nil && g.yielded[f.at.Port()] == 0 && owner != nil && !owner.isLeftToOwnEngine()
		serves := func(b *backend) bool { return mayOpen && b.service == owner.service && b.isOnHealthyNode() }
		frontends[f] = nil
		if i := slices.IndexFunc(f.backends, serves); i >= 0 {
			frontends[f] = f.backends[i]
		}
		if len(f.backends) == 0 {
			delete(g.frontends, f.at)
		}
	}
	clear(g.dirty)
	return frontends
}

func (g *Gateway) listen(f *frontend, c *view.Container) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(f.at))
	if err != nil {
		if !f.warned {
			g.Log.WithField("container", c.Name).Warn(cannotOpen(f.at, err))
		}
		f.warned = true
		return
	}
	f.listener, f.warned = listener, false
	g.tasks.Go(func() { g.accept(f, listener) })
}

func cannotOpen(at netip.AddrPort, err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Sprintf("The gateway cannot open %s (%v): until it can, the port answers only at the container's node",
		at, err)
}

// Review makes the gateway retry the ports that it could not open, and check the health of their nodes. Like Set,
// it does no I/O.
func (g *Gateway) Review() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.markDirty(slices.Collect(maps.Keys(g.owners))) // A frontend whose port has no owner is dirty already.
}

// Forwards reports whether one of the host ports leads to a container on another machine.
func (g *Gateway) Forwards(bindings nat.PortMap) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(fixedPorts(bindings), func(port uint16) bool {
		holder := g.owners[port].holder()
		return holder != nil && !holder.isOwn
	})
}

// Yield closes a container's ports so that this machine's engine can open them, if the container is about to start
// there. It fails if that would take a port from another service. Call release after the outcome of the start has
// been passed to Set. It returns when the ports match that outcome.
func (g *Gateway) Yield(c *view.Container) (release func(), err error) {
	if g == nil || len(c.HostPorts) == 0 {
		return func() {}, nil
	}
	if !g.IsOwn(c.Engine) {
		return g.Flush, nil
	}
	ports := fixedPorts(c.HostPorts)
	if port, rival := g.rivalOf(c, ports); rival != nil && !rival.isOwn && !c.State.Running() {
		return nil, fault.Conflict("cannot start container %s on %s: port %d is already allocated on that machine, "+
			"where the gateway forwards it to container %s on %s; "+
			"publish another port, run it on another node, or give replicas the same label %s",
			c.Name, c.Engine.Name(), port, rival.container.Name, rival.container.Engine.Name(), label.Group)
	}
	keep := func(change int) {
		g.mu.Lock()
		tally(g.yielded, ports, change)
		g.markDirty(ports)
		g.mu.Unlock()
		g.Flush()
	}
	keep(+1)
	return func() { keep(-1) }, nil
}

// rivalOf returns a running container of another service that has one of the ports, or nil.
func (g *Gateway) rivalOf(c *view.Container, ports []uint16) (uint16, *publisher) {
	service := serviceOf(c)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, port := range ports {
		if holder := g.owners[port].holder(); holder != nil && holder.service != service {
			return port, holder
		}
	}
	return 0, nil
}

// Warnings returns a warning for each port of a new container that will not answer at the gateway. They are given
// at the create, because the response to a start cannot carry any.
func (g *Gateway) Warnings(c *view.Container) (warnings []string) {
	const most = 3
	if g == nil || c == nil || len(c.HostPorts) == 0 {
		return nil
	}
	if c.Labels[label.Client] == RemoteClient && BindsLoopback(c.HostPorts) {
		warnings = append(warnings, fmt.Sprintf("A port that is bound to loopback answers to the users of "+
			"the container's node, %s, and not on this client's machine", c.Engine.Name()))
	}
	if g.IsOwn(c.Engine) {
		return warnings
	}
	backends, unreached := g.backendsOf(c)
	for _, bound := range unreached {
		warnings = append(warnings, cannotReach(bound))
	}
	for _, b := range backends {
		if len(warnings) >= most {
			break
		}
		if err := g.obstacle(b); err != nil {
			warnings = append(warnings, cannotOpen(b.at, err))
		}
	}
	return warnings[:min(len(warnings), most)]
}

// obstacle returns why a port would not lead to a container that started now, or nil if it would.
func (g *Gateway) obstacle(b *backend) error {
	port := b.at.Port()
	if _, rival := g.rivalOf(b.container, []uint16{port}); rival != nil {
		return fmt.Errorf("container %s on %s has the port", rival.container.Name, rival.container.Engine.Name())
	}
	g.opening.Lock()
	defer g.opening.Unlock()
	g.mu.Lock()
	begun, f := g.begun, g.frontends[b.at]
	leftToOwn := g.owners[port] != nil && g.owners[port].isLeftToOwnEngine()
	g.mu.Unlock()
	switch {
	case !begun:
		return errors.New("the manager's own engine has yet to be read")
	case leftToOwn:
		return errors.New("a container on the manager's own engine has the port")
	case f != nil && f.listener != nil:
		return nil
	}
	return probe(b.at)
}

// probe fails if an address cannot be listened on.
func probe(at netip.AddrPort) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	return listener.Close()
}
