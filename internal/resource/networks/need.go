package networks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// leaveTimeout bounds how long the node that a network leaves can hold up a create.
const leaveTimeout = 5 * time.Second

// Need returns what binds a container to a network that it joins, and the name by
// which an engine knows that network. It fails if ref means no network.
func (s *Service) Need(ref string) (locality.Need, string, error) {
	found := s.matching(ref)
	if len(found) == 0 || len(found) > 1 && found[0][0].Name != ref {
		_, err := s.find(ref)
		return locality.Need{}, ref, err
	}
	first := found[0][0]
	name := first.Name
	t := locality.Need{
		Subject: subject(name),
		WayOut:  "a network is on the node of its containers, so give them all the same constraint, or reach the others by published ports",
	}
	if s.Fabric == nil {
		t.WayOut += ", or start the manager with --overlay and make the network again"
	}
	only, _ := s.Homes.Split(ref)
	switch {
	case only != nil && ref != name:
		t.Nodes = func() []*engine.Engine { return []*engine.Engine{only} }
	case isOverlay(first):
		t.Suits, t.Subject = s.carriers(first)
		t.Unsuited = "which is not in the overlay fabric (docker info says why) or has too small a link, and so cannot have"
		if s.beginsAnID(name) {
			name = first.ID
		}
	case !first.Local || engine.IsPredefinedNetwork(name):
	case len(found) == 1 && s.movable(first):
		var options apinetwork.CreateRequest
		_ = json.Unmarshal([]byte(s.Homes.Home(name).Request), &options) // it was decoded before it was stored
		t.Nodes = func() []*engine.Engine { return s.pinnedTo(name, first.ID) }
		t.Suits = func(e *engine.Engine) bool {
			return understands(e, &options) && (e == first.Engine || slices.Contains(e.Status().Drivers[engine.Network], first.Driver))
		}
		t.Provide = func(ctx context.Context, e *engine.Engine) error { return s.move(ctx, name, e) }
	default:
		t.Nodes = func() []*engine.Engine { return homes.Engines(slices.Concat(found...)) }
	}
	return t, name, nil
}

func subject(name string) string { return "network " + name }

// beginsAnID reports whether some network's ID begins with a name. An engine that has yet to
// join the overlay network of that name would put the container on the other one.
func (s *Service) beginsAnID(name string) bool {
	const unlikely = 7 // letters, which match by chance once in 16⁷
	return len(name) < unlikely && slices.ContainsFunc(s.Engines.All(), func(e *engine.Engine) bool {
		return slices.ContainsFunc(e.AllNetworks(), func(n *engine.Resource) bool { return n.Name != name && strings.HasPrefix(n.LocalID, name) })
	})
}

// movable reports whether a network was made through a manager with no node in mind.
func (s *Service) movable(c *engine.Resource) bool { return homes.MadeFrom(s.Homes.Home(c.Name), c) }

func (s *Service) withID(name, id string) network {
	for _, n := range s.named(name) {
		if n[0].ID == id {
			return n
		}
	}
	return nil
}

// pinnedTo returns the nodes on which a movable network has containers, or else
// those that are away and so may have some.
func (s *Service) pinnedTo(name, id string) []*engine.Engine {
	var used, away []*engine.Engine
	for _, c := range s.withID(name, id) {
		if len(s.users(c)) > 0 {
			used = append(used, c.Engine)
		} else if !c.Engine.Healthy() {
			away = append(away, c.Engine)
		}
	}
	if len(used) > 0 {
		return used
	}
	return away
}

// follow brings to a container's node the networks that it was given before they were made,
// or made again, somewhere else.
func (s *Service) follow(ctx context.Context, c *engine.Container) error {
	for _, name := range c.Networks {
		if engine.IsPredefinedNetwork(name) || s.Homes.Home(name).Request == "" || homes.On(s.copies(name), c.Engine) != nil {
			continue
		}
		if err := s.move(ctx, name, c.Engine); err != nil {
			return err
		}
	}
	return nil
}

// move makes a network on target, and only then removes it from where it was.
func (s *Service) move(ctx context.Context, name string, target *engine.Engine) error {
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	found := s.named(name)
	if len(found) != 1 || !s.movable(found[0][0]) { // it has been removed, which an engine minds only at a start
		return nil
	}
	n, id := found[0], found[0][0].ID
	if homes.On(n, target) == nil {
		// In this order, a create that ends just now is in one list or both.
		held := slices.Concat(s.Pins.Pinned(subject(name)), s.pinnedTo(name, id))
		if held = slices.DeleteFunc(held, func(e *engine.Engine) bool { return e == target }); len(held) > 0 {
			err := fault.Conflict("network %s cannot come to node %s, since it is held on %s: create the container again, and it goes there",
				name, target.Name(), roster.Names(held))
			return fault.Also(err, locality.ErrNotHere)
		}
		request := rawjson.From(gjson.Parse(s.Homes.Home(name).Request))
		request.Edit("Labels", func(labels *rawjson.Object) { labels.Set(label.NetworkID, rawjson.Encode(id)) })
		if _, err := s.Homes.Quietly(ctx, target, events.ActionCreate, name, createCall(request)); err != nil {
			// Such as that its subnet is taken there, which says nothing of other nodes.
			return fault.Also(fmt.Errorf("move network %s to node %s: %w", name, target.Name(), err), locality.ErrNotHere)
		}
		if err := s.Homes.Changed(ctx, target, name); err != nil {
			return err
		}
	}
	for _, c := range n.healthy() {
		if c.Engine != target && len(s.users(c)) == 0 && c.Engine.Status().Health == 100 {
			s.leave(ctx, c)
		}
	}
	return nil
}

// leave removes the copy that a network has moved from. One that stays behind is
// still the same network, and goes with the next container or the removal.
func (s *Service) leave(ctx context.Context, c *engine.Resource) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if _, err := s.Homes.Quietly(ctx, c.Engine, events.ActionDestroy, c.Name, removeCall(c)); err == nil {
		_ = s.Homes.Changed(ctx, c.Engine, c.Name) // or else the engine's event shows it
	}
}
