package discovery

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// dialPatience covers two lost SYNs. After that a fresh dial notices a
	// healed network sooner than TCP's own retries would.
	dialPatience = 4 * time.Second

	// freePortTries allows for a free TCP port whose UDP namesake is taken.
	freePortTries = 10
)

// listen binds one port for both TCP and UDP, and returns its number.
func listen(bind netip.Addr, port int, logger *log.Logger) (memberlist.Transport, int, error) {
	addr := netip.AddrPortFrom(cmp.Or(bind, netip.IPv4Unspecified()), uint16(port)) // which Go takes to mean IPv6 too
	s, err := openSockets(addr, logger)
	for try := 1; err != nil && port == 0 && try < freePortTries; try++ {
		s, err = openSockets(addr, logger)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("listen for gossip on port %d: %w", port, err)
	}
	return s, s.port(), nil
}

// dial returns a connection that closes when ctx ends.
func dial(ctx context.Context, addr string, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: min(timeout, dialPatience)}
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

// resolve stands in for memberlist's own look-up, which cannot be cancelled
// and does not tell what it found.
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
