package networks

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// mover moves a bridge network to the node of its first container.
type mover struct {
	*index
	pins *locality.Pins
}

// leaveTimeout limits how long the removal of a moved network from its old node can delay a create.
const leaveTimeout = 5 * time.Second

// pinnedTo returns the nodes on which a movable network has containers. If there are none, it returns the
// unhealthy nodes that have the network, since they may have containers that the manager cannot see.
func (m mover) pinnedTo(name, id string) []*view.Engine {
	var used, away []*view.Engine
	for _, c := range m.withID(name, id) {
		if len(m.users(c)) > 0 {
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

// follow moves a container's networks to its node. They can be elsewhere if they were created, or created again,
// after the container was.
func (m mover) follow(ctx context.Context, c *view.Container) error {
	for _, name := range c.Networks {
		if engine.IsPredefinedNetwork(name) || m.homes.Home(name).Request == "" ||
			homes.On(m.copies(name), c.Engine) != nil {
			continue
		}
		if err := m.move(ctx, name, c.Engine); err != nil {
			return err
		}
	}
	return nil
}

// move creates a network on target, and only then removes it from its old node.
func (m mover) move(ctx context.Context, name string, target *view.Engine) error {
	unlock, err := m.homes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	found := m.named(name)
	if len(found) != 1 || !m.movable(found[0][0]) {
		// The network has been removed. An engine accepts a create without it, and refuses only the start.
		return nil
	}
	n, id := found[0], found[0][0].ID
	if homes.On(n, target) == nil {
		// The pins are read first, so that a create which ends just now is in at least one of the lists.
		held := slices.Concat(m.pins.Pinned(subject(name)), m.pinnedTo(name, id))
		if held = slices.DeleteFunc(held, func(e *view.Engine) bool { return e == target }); len(held) > 0 {
			err := fault.Conflict("network %s cannot come to node %s, since it is held on %s: "+
				"create the container again, and it goes there",
				name, target.Name(), view.Names(held))
			return fault.Also(err, locality.ErrNotHere)
		}
		if err := m.remake(ctx, n[0], target); err != nil {
			// The cause may be peculiar to this node, such as a subnet that is taken there.
			return fault.Also(fmt.Errorf("move network %s to node %s: %w", name, target.Name(), err), locality.ErrNotHere)
		}
		if err := m.homes.Changed(ctx, target, name); err != nil {
			return err
		}
	}
	for _, c := range n.healthy() {
		if c.Engine != target && len(m.users(c)) == 0 && c.Engine.Status().Health == 100 {
			m.leave(ctx, c)
		}
	}
	return nil
}

// remake creates on target a copy of a network, which clients cannot tell from the original.
func (m mover) remake(ctx context.Context, original *view.Resource, target *view.Engine) error {
	r := m.recipe(original.Name)
	if r.clashesOn(target) {
		return fault.Conflict("a route there overlaps its subnet, %s: make the network again, and it gets another", r.Chosen)
	}
	request := rawjson.From(gjson.Parse(m.homes.Home(original.Name).Request))
	request.Edit("Labels", func(labels *rawjson.Object) {
		labels.Set(label.NetworkID, rawjson.Encode(original.ID))
		labels.Set(label.NetworkCreated, rawjson.Encode(createdAt(original).Format(time.RFC3339Nano)))
	})
	create := func(request rawjson.Object) error {
		_, err := m.homes.Quietly(ctx, target, events.ActionCreate, original.Name, createCall(request))
		return err
	}
	// A subnet that an engine chose need not be free on other nodes. If it is not, the target chooses anew.
	left := leftToEngine(r, original)
	if len(left) > 0 && !slices.ContainsFunc(left, func(subnet netip.Prefix) bool { return reaches(target, subnet) }) {
		same := request
		same.Edit("IPAM", func(ipam *rawjson.Object) { ipam.Set("Config", gjson.Get(original.Summary, "IPAM.Config").Raw) })
		if err := create(same); !engine.Refused(err) {
			return err
		}
	}
	return create(request)
}

// leftToEngine returns the subnets of a network that an engine has chosen, since its recipe does not name them.
func leftToEngine(r *recipe, n *view.Resource) []netip.Prefix {
	asked, plain := askedSubnets(&r.CreateRequest)
	return slices.DeleteFunc(n.Subnets(), func(subnet netip.Prefix) bool {
		return !plain || slices.ContainsFunc(asked, subnet.Overlaps)
	})
}

// leave removes a moved network from its old node. If that fails, the old copy still counts as the same network.
// It is removed when the next container is created, or together with the network.
func (m mover) leave(ctx context.Context, c *view.Resource) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if _, err := m.homes.Quietly(ctx, c.Engine, events.ActionDestroy, c.Name, removeCall(c)); err == nil {
		_ = m.homes.Changed(ctx, c.Engine, c.Name) // If this fails, the engine's event updates the view.
	}
}
