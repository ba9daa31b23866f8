package networks

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// index finds networks and the containers that use them. It calls no engine.
type index struct {
	homes      *homes.Register
	containers *inventory.Inventory
	// removed maps the identity of a removed overlay network to the time of its removal. Nodes show such a
	// network a little longer, and the index hides it.
	removed sync.Map
}

type identity struct{ name, id string }

// network is one network as clients see it: a list of its copies on the nodes. It has several copies if it is
// predefined, if it spans nodes, or while it moves. The first copy supplies its name and its other properties.
type network []*view.Resource

func (n network) healthy() network {
	return slices.DeleteFunc(slices.Clone(n), func(c *view.Resource) bool { return !c.Engine.Healthy() })
}

// copies returns the copies of all the networks that have a name.
func (x *index) copies(name string) []*view.Resource {
	copies := slices.DeleteFunc(x.homes.Copies(name), x.isGone)
	for _, c := range copies {
		if c.ID == "" { // The node is away, so only the store knows the ID.
			c.ID = x.homes.Home(name).ID
		}
	}
	return copies
}

// named returns the different networks that have a name.
func (x *index) named(name string) []network {
	copies := x.copies(name)
	if len(copies) > 0 && engine.IsPredefinedNetwork(name) {
		return []network{copies}
	}
	var networks []network
	byID := map[string]int{}
	for _, c := range copies {
		if i, seen := byID[c.ID]; seen && c.ID != "" {
			networks[i] = append(networks[i], c)
		} else {
			byID[c.ID], networks = len(networks), append(networks, network{c})
		}
	}
	return networks
}

// matching returns the networks that ref may mean. Ref is a name, node/name, an ID or a prefix of an ID.
func (x *index) matching(ref string) []network {
	if found := x.named(ref); len(found) > 0 {
		return found
	}
	if e, name := x.homes.Split(ref); e != nil {
		if c := homes.On(x.homes.Copies(name), e); c != nil {
			return []network{{c}}
		}
		return nil
	}
	if ref == "" || strings.Trim(ref, "0123456789abcdefghijklmnopqrstuvwxyz") != "" {
		return nil
	}
	var found []network
	for _, name := range x.homes.Names() {
		for _, n := range x.named(name) {
			if slices.ContainsFunc(n, func(c *view.Resource) bool {
				return strings.HasPrefix(c.ID, ref) || strings.HasPrefix(c.LocalID, ref)
			}) {
				found = append(found, n)
			}
		}
	}
	return found
}

// find returns the one network that ref means. It fails if no node that has the network is healthy.
func (x *index) find(ref string) (network, error) {
	switch found := x.matching(ref); {
	case len(found) == 0:
		if err := x.homes.CheckAbsent(ref); err != nil && !strings.Contains(ref, "/") {
			return nil, err
		}
		return nil, fault.NotFound("network %s not found", ref)
	case len(found) == 1:
		return found[0], view.Reachable(found[0][0].Engine, "network "+found[0][0].Name)
	case found[0][0].Name == ref:
		return nil, homes.Ambiguous(slices.Concat(found...))
	default:
		return nil, fault.Invalid("network %s is ambiguous (%d matches found based on ID prefix)", ref, len(found))
	}
}

// nameOf returns the name to lock before changing the network that ref means.
func (x *index) nameOf(ref string) string {
	if found := x.matching(ref); len(found) == 1 {
		return found[0][0].Name
	}
	_, name := x.homes.Split(ref)
	return name
}

// users returns the containers on a copy's node that are connected to it, or will be when they start.
func (x *index) users(c *view.Resource) []*view.Container {
	users := x.containers.UsingNetwork(c.Name)
	if c.LocalID != "" { // Until it starts, a container has the reference that it was created with.
		shortID := stringid.TruncateID(c.LocalID)
		users = slices.Concat(users, x.containers.UsingNetwork(c.LocalID), x.containers.UsingNetwork(shortID))
	}
	return slices.DeleteFunc(users, func(user *view.Container) bool { return user.Engine != c.Engine })
}

func (x *index) withID(name, id string) network {
	return slices.DeleteFunc(x.copies(name), func(c *view.Resource) bool { return c.ID != id })
}

// movable reports whether a network was created through a manager by a request that named no node.
func (x *index) movable(c *view.Resource) bool { return homes.MadeFrom(x.homes.Home(c.Name), c) }

// isActive reports whether a running container is connected to the network.
func (x *index) isActive(n network) bool {
	if isOverlay(n[0]) {
		return len(x.runningOn(n[0].Name)) > 0
	}
	return slices.ContainsFunc(n, func(c *view.Resource) bool {
		return slices.ContainsFunc(x.users(c), func(user *view.Container) bool { return user.State.Running() })
	})
}

func (x *index) runningOn(name string) []*view.Container {
	return slices.DeleteFunc(x.containers.UsingNetwork(name), func(c *view.Container) bool { return !c.State.Running() })
}

// isGone reports whether a copy belongs to an overlay network that has been removed.
func (x *index) isGone(c *view.Resource) bool {
	_, removed := x.removed.Load(identity{c.Name, c.ID})
	return removed
}

// markRemoved hides an overlay network that nodes may still show.
func (x *index) markRemoved(name, id string) { x.removed.Store(identity{name, id}, time.Now()) }

// ForgetRemoved forgets the removed overlay networks that no node shows any more. It should be called now and then.
func (s *Service) ForgetRemoved(context.Context) {
	const keepAtLeast = time.Minute
	for key, at := range s.index.removed.Range {
		isIt := func(c *view.Resource) bool { return c.ID == key.(identity).id }
		if time.Since(at.(time.Time)) >= keepAtLeast && !slices.ContainsFunc(s.homes.Copies(key.(identity).name), isIt) {
			s.index.removed.Delete(key)
		}
	}
}

// overlay returns a copy of the overlay network that ref means. It returns nil if ref is ambiguous or means
// another kind of network.
func (x *index) overlay(ref string) *view.Resource {
	if found := x.matching(ref); len(found) == 1 && isOverlay(found[0][0]) {
		return found[0][0]
	}
	return nil
}
