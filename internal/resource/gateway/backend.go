package gateway

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// RemoteClient is the value of label.Client for a client on a machine without a manager.
const RemoteClient = "remote"

// dialTimeout allows for one lost packet. After it, another container is tried.
const dialTimeout = 2500 * time.Millisecond

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// backend is one published port of one container.
type backend struct {
	container *view.Container
	service   string
	at        netip.AddrPort // on this machine
	loopback  netip.Addr     // where the node's agent reaches it; zero if it answers at the node's address
}

// eachFixedPort yields the host address and port of each TCP binding that has a single port number.
func eachFixedPort(bindings nat.PortMap) func(yield func(netip.Addr, uint16) bool) {
	return func(yield func(netip.Addr, uint16) bool) {
		for private, published := range bindings {
			for _, binding := range published {
				port, err := strconv.ParseUint(binding.HostPort, 10, 16)
				ip, _ := netip.ParseAddr(binding.HostIP) // none means all
				if err == nil && port > 0 && private.Proto() == "tcp" && !yield(ip.Unmap(), uint16(port)) {
					return
				}
			}
		}
	}
}

func fixedPorts(bindings nat.PortMap) (ports []uint16) {
	for _, port := range eachFixedPort(bindings) {
		ports = append(ports, port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// backendsOf returns the ports that can be forwarded, and the bindings that cannot. A node can report any address
// in a binding, so the gateway dials only the node's own address, or its loopback through its agent. A port that
// is bound to a node's loopback is opened only on this machine's loopback.
func (g *Gateway) backendsOf(c *view.Container) (backends []*backend, unreached []netip.AddrPort) {
	// These publish nothing. The network mode would not tell, since it may have been asked for by an ID.
	if on := c.Listed("NetworkSettings.Networks"); on.Get("host").Exists() || on.Get("none").Exists() {
		return nil, nil
	}
	seen, reached := map[netip.AddrPort]bool{}, map[uint16]bool{}
	for ip, port := range eachFixedPort(c.HostPorts) {
		b := &backend{container: c, at: netip.AddrPortFrom(g.Addr, port)}
		switch {
		case ip.IsLoopback() && !g.isPublishedFromHere(c):
			continue
		case ip.IsLoopback() && g.Agents != nil:
			b.loopback = ip
		case ip.IsValid() && !ip.IsUnspecified() && ip != c.Engine.Status().IP:
			unreached = append(unreached, netip.AddrPortFrom(ip, port))
			continue
		}
		if ip.IsLoopback() && !g.Addr.IsLoopback() {
			b.at = netip.AddrPortFrom(loopback, port)
		}
		if !seen[b.at] {
			seen[b.at], reached[port], backends = true, true, append(backends, b)
		}
	}
	return backends, slices.DeleteFunc(unreached, func(bound netip.AddrPort) bool { return reached[bound.Port()] })
}

// isPublishedFromHere reports whether the container's client was on this machine. A client elsewhere that binds a
// port to loopback does not intend it for the users of this machine.
func (g *Gateway) isPublishedFromHere(c *view.Container) bool {
	if client := c.Labels[label.Client]; client != "" {
		return client == g.ManagerID
	}
	return c.Labels[label.SwarmID] != "" // Managers of the first release did not record the client.
}

// BindsLoopback reports whether any of the bindings is to a loopback address.
func BindsLoopback(bindings nat.PortMap) bool {
	for _, published := range bindings {
		for _, binding := range published {
			if ip, _ := netip.ParseAddr(binding.HostIP); ip.Unmap().IsLoopback() {
				return true
			}
		}
	}
	return false
}

func cannotReach(bound netip.AddrPort) string {
	return fmt.Sprintf("The gateway does not forward to %s, so the port answers only there: bind it to all addresses, "+
		"to the node's own or, on a node with an agent, to its loopback", bound)
}

// LocalAddrs returns the addresses of this machine's interfaces, or none if it cannot tell.
func LocalAddrs() (ips []netip.Addr) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// isOnHealthyNode must be true for a port to be open. A port that stayed open for a lost node would keep the
// container's replacement from starting on this machine.
func (b *backend) isOnHealthyNode() bool { return b.container.Engine.Healthy() }

// fitness is 2 for a container that is running and healthy, 1 for one that may still answer, and 0 for one on an
// unhealthy node.
func (b *backend) fitness() int {
	switch state := b.container.State; {
	case !b.isOnHealthyNode():
		return 0
	case state.Status != container.StateRunning,
		state.Health == container.Starting || state.Health == container.Unhealthy:
		return 1
	}
	return 2
}

func (g *Gateway) dial(b *backend) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.open, dialTimeout)
	defer cancel()
	e := b.container.Engine
	status := e.Status()
	if b.loopback.IsValid() {
		return g.Agents.DialLoopback(ctx, e.ID, status.Addr, netip.AddrPortFrom(b.loopback, b.at.Port()))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(status.IP, b.at.Port()).String())
}
