package networks

import (
	"context"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Need returns the restriction that joining a network puts on a container's node, and the name by which engines
// know that network. It fails if ref means no network.
func (s *Service) Need(ref string) (locality.Need, string, error) {
	found := s.index.matching(ref)
	if len(found) == 0 || len(found) > 1 && found[0][0].Name != ref {
		_, err := s.index.find(ref)
		return locality.Need{}, ref, err
	}
	first := found[0][0]
	name := first.Name
	need := locality.Need{
		Subject: subject(name),
		WayOut: "a network is on the node of its containers, so give them all the same constraint, " +
			"or reach the others by published ports",
	}
	if s.fabric == nil {
		need.WayOut += ", or start the manager with --overlay and make the network again"
	}
	only, _ := s.homes.Split(ref)
	switch {
	case only != nil && ref != name:
		need.Nodes = func() []*view.Engine { return []*view.Engine{only} }
	case isOverlay(first):
		need.Suits, need.Subject = s.overlays.carriers(first)
		need.Unsuited = "which is not in the overlay fabric (docker info says why) " +
			"or has too small a link, and so cannot have"
		if s.beginsAnID(name) {
			name = first.ID
		}
	case !first.Local || engine.IsPredefinedNetwork(name):
	case len(found) == 1 && s.index.movable(first):
		r := s.index.recipe(name)
		need.Nodes = func() []*view.Engine { return s.mover.pinnedTo(name, first.ID) }
		need.Suits = func(e *view.Engine) bool {
			return understands(e, &r.CreateRequest) && (homes.On(found[0], e) != nil ||
				slices.Contains(e.Status().Drivers[engine.Network], first.Driver) && !r.clashesOn(e))
		}
		need.Unsuited = "which has a route into the subnet of, or is too old for the options of"
		need.Provide = func(ctx context.Context, e *view.Engine) error { return s.mover.move(ctx, name, e) }
	default:
		need.Nodes = func() []*view.Engine { return homes.Engines(slices.Concat(found...)) }
	}
	return need, name, nil
}

func subject(name string) string { return locality.Subject(engine.Network, name) }

// beginsAnID reports whether a name is a prefix of another network's ID. An engine that has not yet joined the
// overlay network of that name would connect the container to the other network.
func (s *Service) beginsAnID(name string) bool {
	const unlikely = 7 // A name of this length matches by chance only once in 16⁷.
	collides := func(n *view.Resource) bool { return n.Name != name && strings.HasPrefix(n.LocalID, name) }
	return len(name) < unlikely && slices.ContainsFunc(s.engines.All(), func(e *view.Engine) bool {
		return slices.ContainsFunc(e.Mirror.AllNetworks(), collides)
	})
}
