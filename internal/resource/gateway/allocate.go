package gateway

import "net/netip"

const (
	// This range lies below the ports that kernels give to outgoing connections, engines to containers, and
	// Kubernetes to services.
	firstPort, lastPort = 20000, 29999

	// maxProbes limits the search on a machine where no port can be opened.
	maxProbes = 16
)

// Allocate returns a port from first to last that no container of the cluster has. If both are 0, it uses the
// gateway's own range. Engines would choose ports independently, and one port of the gateway could then lead to
// unrelated containers. The caller holds the port until it calls Release.
func (g *Gateway) Allocate(first, last uint16) (port uint16, ok bool) {
	if g == nil {
		return 0, false
	}
	var refused []uint16 // These are held until the end, so that the search skips them.
	defer func() { g.Release(refused) }()
	for len(refused) < maxProbes {
		if port, ok = g.reserve(first, last); !ok || probe(netip.AddrPortFrom(g.Addr, port)) == nil {
			return port, ok
		}
		refused = append(refused, port)
	}
	return 0, false
}

// reserve holds the next port of a range that no container has.
func (g *Gateway) reserve(first, last uint16) (port uint16, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	offset, anyPort := 0, last == 0
	if anyPort {
		first, last, offset = firstPort, lastPort, g.nextPort
	}
	size := int(last) - int(first) + 1
	for i := range size {
		if port = first + uint16((offset+i)%size); g.used[port] == 0 {
			if g.used[port]++; anyPort {
				g.nextPort = (offset + i + 1) % size
			}
			return port, true
		}
	}
	return 0, false
}

// Release frees ports that Allocate returned. A container that has them by now keeps them.
func (g *Gateway) Release(ports []uint16) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	tally(g.used, ports, -1)
}
