// Package gateway makes published TCP ports answer on a manager's machine too, which is
// where clients look for them: they take the host from DOCKER_HOST.
//
// Every manager runs one, from its own view of the containers.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/docker/go-connections/nat"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Config describes a gateway.
type Config struct {
	Addr netip.Addr
	// ManagerID is that of this machine's manager.
	ManagerID string
	// File keeps across a restart who has the ports that several services publish.
	File string
	// Agents reach the ports that are bound to a node's loopback. It may be nil.
	Agents  *agent.Client
	Engines *roster.Roster
	Log     logrus.FieldLogger
}

// Gateway is safe for concurrent use. The methods of a nil Gateway, which is one that is
// turned off, do nothing.
type Gateway struct {
	Config
	ownIPs []netip.Addr
	open   context.Context // ends at Close, and every connection with it
	close  context.CancelFunc
	tasks  sync.WaitGroup

	// opening is held while ports are opened and closed. It is taken before mu, which is never
	// held for that, because engines report their changes with locks of their own held.
	opening sync.Mutex
	changed chan struct{} // capacity 1

	mu         sync.Mutex
	begun      bool // no port is opened before
	containers map[containerKey]*use
	doors      map[uint16]map[netip.Addr]*door
	claims     map[uint16]*claim
	contests   contests
	// unsettled has the ports that may have to be opened or closed.
	unsettled map[uint16]bool
	// yielded counts, by port, the starts on this machine's engine that are under way.
	yielded map[uint16]int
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
	claimed   []uint16 // those of its ports that would answer on this machine
	service   string
	isOwn     bool
	backends  []*backend
	unreached []netip.AddrPort
}

// New returns a gateway that opens no port yet, or nil if config has no address.
func New(config Config) *Gateway {
	if !config.Addr.IsValid() {
		return nil
	}
	open, closeAll := context.WithCancel(context.Background())
	return &Gateway{
		Config: config, ownIPs: append(localAddrs(), config.Addr),
		open: open, close: closeAll, changed: make(chan struct{}, 1), allocator: newAllocator(), contests: loadContests(config),
		containers: map[containerKey]*use{}, doors: map[uint16]map[netip.Addr]*door{}, claims: map[uint16]*claim{},
		unsettled: map[uint16]bool{}, yielded: map[uint16]int{},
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

// Close ends all listening and all connections, and waits for that.
func (g *Gateway) Close() {
	if g == nil {
		return
	}
	g.close()
	g.Review()
	g.Flush()
	g.tasks.Wait()
}

// Set enters a container's present state, which is nil if it is gone. It does no I/O: the
// container's ports are opened or closed a moment later, or by Settle.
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
		if u == nil {
			continue
		}
		for _, port := range u.claimed {
			if claim := g.claims[port]; claim != nil && len(claim.uses) > 0 {
				if was == nil && g.contests.hadBeforeRestart(port, is) {
					claim.service, claim.since = is.service, time.Time{}
				}
				claim.elect(was, is)
			} else {
				delete(g.claims, port)
			}
			g.contests.note(port, g.claims[port].winner())
		}
		g.unsettle(u.claimed)
	}
}

func (g *Gateway) useOf(c *engine.Container) *use {
	if c == nil || len(c.HostPorts) == 0 || c.Superseded() {
		return nil
	}
	u := &use{container: c, ports: fixedPorts(c.HostPorts), service: serviceOf(c), isOwn: g.IsOwn(c.Engine)}
	if u.isOwn {
		u.claimed = u.ports
		return u
	}
	backends, unreached := g.backendsOf(c)
	for _, b := range backends {
		b.service, u.claimed = u.service, append(u.claimed, b.at.Port())
	}
	if c.State.Running() {
		u.backends, u.unreached = backends, unreached
	}
	return u
}

// count enters a use, or takes it out. The caller holds g.mu.
func (g *Gateway) count(u *use, change int) {
	if u == nil {
		return
	}
	tally(g.allocator.used, u.ports, change)
	for _, port := range u.claimed {
		if g.claims[port] == nil {
			g.claims[port] = &claim{}
		}
		if claim := g.claims[port]; change > 0 {
			claim.uses = append(claim.uses, u)
		} else {
			claim.uses = slices.DeleteFunc(claim.uses, func(other *use) bool { return other == u })
		}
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

// unsettle has ports looked at again. The caller holds g.mu.
func (g *Gateway) unsettle(ports []uint16) {
	for _, port := range ports {
		if g.doors[port] != nil {
			g.unsettled[port] = true
		}
	}
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Flush returns once the ports are open or closed to match all that was entered before.
func (g *Gateway) Flush() {
	if g == nil {
		return
	}
	g.opening.Lock()
	defer g.opening.Unlock()
	for d, b := range g.takeUnsettled() {
		switch {
		case b != nil && d.listener == nil:
			g.listen(d, b.container)
		case b == nil && d.listener != nil:
			_ = d.listener.Close()
			d.listener = nil
		}
	}
}

// takeUnsettled returns the doors to look at, each with a reason for it to be open, or nil.
func (g *Gateway) takeUnsettled() map[*door]*backend {
	g.mu.Lock()
	defer g.mu.Unlock()
	doors := map[*door]*backend{}
	for port := range g.unsettled {
		claim := g.claims[port]
		mayOpen := g.begun && g.open.Err() == nil && g.yielded[port] == 0 && claim != nil && !claim.isLeftToOwnEngine()
		for addr, d := range g.doors[port] {
			doors[d] = nil
			if i := slices.IndexFunc(d.backends, func(b *backend) bool { return mayOpen && b.service == claim.service && b.isOnHealthyNode() }); i >= 0 {
				doors[d] = d.backends[i]
			}
			if len(d.backends) == 0 {
				delete(g.doors[port], addr)
			}
		}
		if len(g.doors[port]) == 0 {
			delete(g.doors, port)
		}
	}
	clear(g.unsettled)
	return doors
}

func (g *Gateway) listen(d *door, c *engine.Container) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(d.at))
	if err != nil {
		if !d.warned {
			g.Log.WithField("container", c.Name).Warn(cannotOpen(d.at, err))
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

// Review has the gateway open the ports that it could not before, and follow the health of
// their nodes. Like Set, it does no I/O.
func (g *Gateway) Review() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unsettle(slices.Collect(maps.Keys(g.doors)))
}

// Forwards reports whether one of the host ports leads to a container on another machine.
func (g *Gateway) Forwards(bindings nat.PortMap) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(fixedPorts(bindings), func(port uint16) bool {
		holder := g.claims[port].holder()
		return holder != nil && !holder.isOwn
	})
}

// Yield leaves a container's ports to this machine's engine, if it is about to start there.
// It fails if that would take a port from another service. Release is for when the outcome
// of the start has been entered, and returns once the ports match it.
func (g *Gateway) Yield(c *engine.Container) (release func(), err error) {
	if g == nil || len(c.HostPorts) == 0 {
		return func() {}, nil
	}
	if !g.IsOwn(c.Engine) {
		return g.Flush, nil
	}
	ports := fixedPorts(c.HostPorts)
	if port, rival := g.rivalOf(c, ports); rival != nil && !rival.isOwn && !c.State.Running() {
		return nil, fault.Conflict("cannot start container %s on %s: port %d is already allocated on that machine, where the gateway forwards it "+
			"to container %s on %s; publish another port, run it on another node, or give replicas the same label %s",
			c.Name, c.Engine.Name(), port, rival.container.Name, rival.container.Engine.Name(), label.Group)
	}
	keep := func(change int) {
		g.mu.Lock()
		tally(g.yielded, ports, change)
		g.unsettle(ports)
		g.mu.Unlock()
		g.Flush()
	}
	keep(+1)
	return func() { keep(-1) }, nil
}

// rivalOf returns a running container of another service that has one of the ports, or nil.
func (g *Gateway) rivalOf(c *engine.Container, ports []uint16) (uint16, *use) {
	service := serviceOf(c)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, port := range ports {
		if holder := g.claims[port].holder(); holder != nil && holder.service != service {
			return port, holder
		}
	}
	return 0, nil
}

// Warnings tells of a new container's ports that will not answer at the gateway. A start
// has no way to say so.
func (g *Gateway) Warnings(c *engine.Container) (warnings []string) {
	const most = 3
	if g == nil || c == nil || len(c.HostPorts) == 0 {
		return nil
	}
	if c.Labels[label.Client] == RemoteClient && BindsLoopback(c.HostPorts) {
		warnings = append(warnings, fmt.Sprintf("A port that is bound to loopback answers to the users of the container's node, %s, "+
			"and not on this client's machine", c.Engine.Name()))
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

// obstacle returns what would keep a port from leading to a container that started now.
func (g *Gateway) obstacle(b *backend) error {
	port := b.at.Port()
	if _, rival := g.rivalOf(b.container, []uint16{port}); rival != nil {
		return fmt.Errorf("container %s on %s has the port", rival.container.Name, rival.container.Engine.Name())
	}
	g.opening.Lock()
	defer g.opening.Unlock()
	g.mu.Lock()
	begun, d := g.begun, g.doors[port][b.at.Addr()]
	leftToOwn := g.claims[port] != nil && g.claims[port].isLeftToOwnEngine()
	g.mu.Unlock()
	switch {
	case !begun:
		return errors.New("the manager's own engine has yet to be read")
	case leftToOwn:
		return errors.New("a container on the manager's own engine has the port")
	case d != nil && d.listener != nil:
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
