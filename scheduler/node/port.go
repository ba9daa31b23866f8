package node

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

// A Port asks for one host port: any one from First to Last, which are
// equal for a fixed port. Port 0, which the engine replaces with a free one,
// reserves nothing.
type Port struct {
	IP          netip.Addr // zero or unspecified for all addresses
	Protocol    string     // "tcp", "udp" or "sctp"; empty means "tcp"
	First, Last uint16
}

// String returns p as in 80/tcp or 10.0.0.1:8000-8010/udp.
func (p Port) String() string {
	p = p.canonical()
	s := strconv.Itoa(int(p.First))
	if !p.isFixed() {
		s = fmt.Sprintf("%d-%d", p.First, p.Last)
	}
	if p.IP.IsValid() {
		s = net.JoinHostPort(p.IP.String(), s)
	}
	return s + "/" + p.Protocol
}

// canonical returns p in the one spelling that the other methods expect.
func (p Port) canonical() Port {
	if p.IP = p.IP.Unmap(); p.IP.IsUnspecified() {
		p.IP = netip.Addr{}
	}
	if p.Protocol == "" {
		p.Protocol = "tcp"
	}
	return p
}

func (p Port) isFixed() bool { return p.First == p.Last }

// overlaps reports whether p and o could end up wanting the same socket.
func (p Port) overlaps(o Port) bool {
	return p.First <= o.Last && o.First <= p.Last &&
		p.Protocol == o.Protocol &&
		(p.IP == o.IP || !p.IP.IsValid() || !o.IP.IsValid())
}
