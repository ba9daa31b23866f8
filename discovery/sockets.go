package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	// receiveBuffer holds a burst of packets. The kernel may grant less.
	receiveBuffer = 2 << 20

	// dialTimeout covers two lost SYNs. After that, a new dial notices that the network is back sooner than TCP's own
	// retries would.
	dialTimeout = 4 * time.Second

	// freePortTries allows for a free TCP port whose number is taken for UDP.
	freePortTries = 10
)

// sockets is a member's access to the network. Tests supply a simulated one.
type sockets struct {
	port int
	udp  net.PacketConn
	tcp  net.Listener
	dial func(ctx context.Context, addr string, timeout time.Duration) (net.Conn, error)
}

// listenFunc binds one port for both TCP and UDP. Port zero means any that is free.
type listenFunc func(bind netip.Addr, port int) (sockets, error)

func listen(bind netip.Addr, port int) (sockets, error) {
	bind = cmp.Or(bind, netip.IPv4Unspecified()) // which Go takes to mean IPv6 too
	s, err := openSockets(bind, port)
	for try := 1; err != nil && port == 0 && try < freePortTries; try++ {
		s, err = openSockets(bind, port)
	}
	if err != nil {
		return s, fmt.Errorf("listen for gossip on port %d: %w", port, err)
	}
	return s, nil
}

func openSockets(bind netip.Addr, port int) (sockets, error) {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(bind, uint16(port))))
	if err != nil {
		return sockets{}, err
	}
	port = tcp.Addr().(*net.TCPAddr).Port
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(bind, uint16(port))))
	if err != nil {
		_ = tcp.Close()
		return sockets{}, err
	}
	_ = udp.SetReadBuffer(receiveBuffer) // the default size also works
	return sockets{port: port, udp: udp, tcp: tcp, dial: dial}, nil
}

// dial returns a connection that closes when ctx ends.
func dial(ctx context.Context, addr string, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: min(timeout, dialTimeout)}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return boundConn{Conn: conn, unbind: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// resolve replaces memberlist's own look-up, which cannot be cancelled and does not tell what it found.
func resolve(ctx context.Context, seed string) ([]netip.AddrPort, error) {
	if addr, err := netip.ParseAddrPort(seed); err == nil {
		return []netip.AddrPort{addr}, nil
	}
	host, service, err := net.SplitHostPort(seed)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	return addrs, nil
}
