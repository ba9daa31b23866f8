package networks

import (
	"iter"
	"net/netip"
	"slices"
	"sync"

	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// claims holds the subnets of the creates in progress, until the store has their requests.
type claims struct {
	mu     sync.Mutex
	byName map[string][]netip.Prefix
}

// allot adds to the request for a movable network the subnets that it lacks, so that it can have the same ones on
// any node. They stay claimed until release. The caller holds the name's lock.
func (s *Service) allot(
	e *view.Engine, name string, request *rawjson.Object, options *apinetwork.CreateRequest,
) (release func(), err error) {
	subnets, plain := askedSubnets(options)
	if !plain {
		return func() {}, nil
	}
	s.claims.mu.Lock()
	defer s.claims.mu.Unlock()
	if err := s.checkUnused(name, subnets); err != nil {
		return nil, err
	}
	if hasIPv4(options) && !slices.ContainsFunc(subnets, isIPv4) {
		chosen, found := s.chart(s.pool()).firstFree()
		if !found && s.chartOfNetworks(s.pool()).free() == 0 {
			return nil, s.exhausted()
		}
		// One node's route must not refuse every network. If routes cover the spare pools too, the engine chooses.
		for spare := sparePools(e); !found && len(spare) > 0; spare = spare[1:] {
			chosen, found = s.chart(spare[0]).firstFree()
		}
		if found {
			addSubnet(request, options, chosen)
			request.Set(chosenKey, rawjson.Encode(chosen))
			subnets = append(subnets, chosen)
		}
	}
	if needsUniqueIPv6(e, options, subnets) {
		addSubnet(request, options, uniqueIPv6())
	}
	s.claims.byName[name] = subnets
	return func() {
		s.claims.mu.Lock()
		defer s.claims.mu.Unlock()
		delete(s.claims.byName, name)
	}, nil
}

// checkUnused refuses subnets that overlap those of another movable network, as one engine would. The two could
// never be on one node. A network that stays on its node rules out only that node.
func (s *Service) checkUnused(name string, subnets []netip.Prefix) error {
	if len(subnets) == 0 {
		return nil
	}
	for used, by := range s.usedSubnets() {
		if by.name != name && slices.ContainsFunc(subnets, used.Overlaps) && (by.copy == nil || s.index.movable(by.copy)) {
			return fault.Forbidden("invalid pool request: Pool overlaps with other one on this address space: "+
				"%s of network %s", used, by.name)
		}
	}
	return nil
}

// exhausted begins with an engine's own words for the same trouble.
func (s *Service) exhausted() error {
	return fault.Invalid("all predefined address pools have been fully subnetted: "+
		"every /%d of %s is taken by a network. Run docker network prune, give this network a --subnet, "+
		"or start the managers with another --subnet-pool",
		subnetBits, s.pool())
}

// chart marks what is taken anywhere in the cluster, in one pass. The caller holds the lock of the claims.
func (s *Service) chart(pool netip.Prefix) chart {
	c := s.chartOfNetworks(pool)
	for _, e := range s.engines.All() {
		for route := range reachedBy(e) {
			c.mark(route)
		}
	}
	return c
}

// chartOfNetworks is chart without the nodes' routes.
func (s *Service) chartOfNetworks(pool netip.Prefix) chart {
	c := newChart(pool)
	for used := range s.usedSubnets() {
		c.mark(used)
	}
	return c
}

// A holder is a network that has a subnet. Its copy is nil if only its request shows that.
type holder struct {
	name string
	copy *view.Resource
}

// usedSubnets yields the subnets of all networks: those that the view shows, those whose node is away, and those
// that are being created. The caller holds the lock of the claims.
func (s *Service) usedSubnets() iter.Seq2[netip.Prefix, holder] {
	return func(yield func(netip.Prefix, holder) bool) {
		each := func(subnets []netip.Prefix, by holder) bool {
			return !slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return !yield(subnet, by) })
		}
		shown := map[string]bool{} // by ID
		for _, e := range s.engines.All() {
			for _, n := range e.Mirror.AllNetworks() {
				if shown[n.ID] = true; !each(n.Subnets(), holder{n.Name, n}) {
					return
				}
			}
		}
		for _, name := range s.homes.Names() {
			home := s.homes.Home(name)
			// The record of a pruned network lasts a moment longer than its copies.
			if home.Request == "" || shown[home.ID] || home.ID != "" && len(s.index.copies(name)) == 0 {
				continue
			}
			if subnets, _ := askedSubnets(&s.index.recipe(name).CreateRequest); !each(subnets, holder{name: name}) {
				return
			}
		}
		for name, subnets := range s.claims.byName {
			if !each(subnets, holder{name: name}) {
				return
			}
		}
	}
}

// reachedBy yields the ranges that a bridge on e must not hide: its routes, and its address, which is all that is
// known of a node without an agent.
func reachedBy(e *view.Engine) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		status := e.Status()
		for _, route := range status.Routes {
			if !yield(route) {
				return
			}
		}
		yield(netip.PrefixFrom(status.IP, status.IP.BitLen()))
	}
}

// reaches reports whether a route or the address of e overlaps a range.
func reaches(e *view.Engine, subnet netip.Prefix) bool {
	for route := range reachedBy(e) {
		if route.Overlaps(subnet) {
			return true
		}
	}
	return false
}

func (s *Service) routedIntoPool() []*view.Engine {
	return slices.DeleteFunc(s.engines.All(), func(e *view.Engine) bool { return !reaches(e, s.pool()) })
}
