package gateway

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view"
)

// This file tells which ports a client finds at the gateway.

// maxShut bounds the ports that Serves names, since they may travel in a header.
const maxShut = 1024

// Serves reports whether the gateway listens at the address at which a client has reached this machine, which is zero
// for a unix socket. Shut has the ports that it would forward, but has not opened.
func (g *Gateway) Serves(at netip.Addr) (serves bool, shut []uint16) {
	if g == nil || !g.Addr.IsUnspecified() && g.Addr != cmp.Or(at, loopback) {
		return false, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.begun || len(g.shut) > maxShut {
		return false, nil
	}
	return true, slices.Sorted(maps.Keys(g.shut))
}

// LeadsTo reports whether a port of any manager's gateway, if it is open, leads to c and to no replica of c.
func (g *Gateway) LeadsTo(c *view.Container, port uint16) (leads bool) {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := g.owners[port]
	if owner == nil {
		return false
	}
	for _, p := range owner.publishers {
		if p.service == owner.service && p.isRunning() {
			if leads = p.container.Engine == c.Engine && p.container.ID == c.ID; !leads {
				break
			}
		}
	}
	return leads
}

// noteOutcome records whether a frontend is open. The caller holds g.opening.
func (g *Gateway) noteOutcome(f *frontend) {
	if f.at.Addr() != g.Addr {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.shut, f.at.Port()); f.listener == nil && len(f.backends) > 0 {
		g.shut[f.at.Port()] = true
	}
}
