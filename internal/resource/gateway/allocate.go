package gateway

import (
	"math/rand/v2"
	"net/netip"
)

const (
	// The ports that are handed out lie below those that kernels give to outgoing
	// connections, engines to containers, and Kubernetes to services.
	firstPort, lastPort = 20000, 29999

	// maxProbes keeps a machine that refuses every port from being asked about them all.
	maxProbes = 16
)

type allocator struct {
	used map[uint16]int // by containers, and by creates that are under way
	next int            // an offset into the default range, so that a freed port rests for a while
}

func newAllocator() allocator {
	return allocator{used: map[uint16]int{}, next: rand.IntN(lastPort - firstPort)}
}

// Allocate returns a port from first to last, or from the gateway's own range if they are 0,
// that no container of the cluster has. Engines would choose theirs without regard to each
// other, and one port of the gateway would then lead to unrelated containers.
// The port is the caller's until Release.
func (g *Gateway) Allocate(first, last uint16) (port uint16, ok bool) {
	if g == nil {
		return 0, false
	}
	var refused []uint16 // held meanwhile, so that the search passes them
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
	a, offset, anyPort := &g.allocator, 0, last == 0
	if anyPort {
		first, last, offset = firstPort, lastPort, a.next
	}
	size := int(last) - int(first) + 1
	for i := range size {
		if port = first + uint16((offset+i)%size); a.used[port] == 0 {
			if a.used[port]++; anyPort {
				a.next = (offset + i + 1) % size
			}
			return port, true
		}
	}
	return 0, false
}

// Release ends the hold that Allocate gave on ports. A container that has them by now keeps them.
func (g *Gateway) Release(ports []uint16) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	tally(g.allocator.used, ports, -1)
}
