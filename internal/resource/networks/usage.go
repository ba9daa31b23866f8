package networks

import (
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view"
)

// PoolUsage says how much is left of the range from which bridge networks get their subnets.
type PoolUsage struct {
	Pool netip.Prefix
	// Size and Free count subnets.
	Size, Free int
	// Routed has the nodes with a route or an address in the pool.
	Routed []*view.Engine
	// Clashes has, for some of those, the names of the networks whose subnets they reach in another way.
	Clashes map[*view.Engine][]string
}

// PoolUsage looks at every network and every route.
func (s *Service) PoolUsage() PoolUsage {
	s.claims.mu.Lock()
	c := s.chart(s.pool())
	s.claims.mu.Unlock()
	usage := PoolUsage{
		Pool: c.pool, Size: len(c.taken), Free: c.free(), Routed: s.routedIntoPool(), Clashes: map[*view.Engine][]string{},
	}
	for _, name := range s.homes.Names() {
		if len(usage.Routed) == 0 || !slices.ContainsFunc(s.index.copies(name), s.index.movable) {
			continue
		}
		r := s.index.recipe(name)
		for _, e := range usage.Routed {
			if r.clashesOn(e) {
				usage.Clashes[e] = append(usage.Clashes[e], name)
			}
		}
	}
	return usage
}
