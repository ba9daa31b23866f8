package cluster

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/label"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A lateCreate is a container that a manager asked for, and that reached its engine after its
// room had gone to another: the manager had been deposed, or had given up on the call.
//
// No client has been told of it. A create is acknowledged only if its container existed
// before any later primary read the engine, and a primary reads a node before it places there.
type lateCreate struct {
	container *engine.Container
	// term is the one in which it turned up. Unless that can be proved to have lasted until
	// then, the container may be the work of a newer primary.
	term context.Context
}

// noteIfLate looks at a container that has turned up without a claim, before it is counted.
// The caller holds l.mu.
func (l *ledger) noteIfLate(a *account, arrived *engine.Container, holding *node.Container) {
	if a.placedIn != nil && a.placedIn.Err() == nil && arrived.Labels[label.SwarmID] != "" &&
		arrived.State.Status == container.StateCreated && !holding.Released && !hasRoom(a.node, holding) {
		l.late[arrived.ID] = lateCreate{arrived, a.placedIn}
	}
}

func hasRoom(n *node.Node, c *node.Container) bool {
	free, req := n.Free(), node.Request{Container: *c}
	return c.Resources.Memory <= max(free.Memory, 0) && c.Resources.NanoCPUs <= max(free.NanoCPUs, 0) &&
		len(n.TakenGPUs(c.GPUs)) == 0 && !slices.ContainsFunc(req.Bindings(), func(b node.Binding) bool { return !n.CanBind(b) })
}

// checkNotLate keeps a late create from being started before it has been removed.
func (l *ledger) checkNotLate(c *engine.Container) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if late, found := l.late[c.ID]; found && late.term.Err() == nil {
		return fault.Conflict("container %s reached node %s after its create had failed and its room had gone to another, "+
			"so it is being removed: create it again", c.Name, c.Engine.Name())
	}
	return nil
}

// removeLateCreates does what the manager that sent them would, if it lived and knew.
func (c *Cluster) removeLateCreates(ctx context.Context) {
	c.ledger.mu.Lock()
	all := slices.Collect(maps.Values(c.ledger.late))
	c.ledger.mu.Unlock()
	_ = fanout.Each(all, roster.Concurrency, func(late lateCreate) error { // what fails is tried in the next round
		if err := c.removeLateCreate(ctx, late); err != nil {
			return err
		}
		c.ledger.mu.Lock()
		defer c.ledger.mu.Unlock()
		delete(c.ledger.late, late.container.ID)
		return nil
	})
}

func (c *Cluster) removeLateCreate(ctx context.Context, late lateCreate) error {
	e, id := late.container.Engine, late.container.ID
	if now := e.Container(id); late.term.Err() != nil || now == nil || now.State.Status != container.StateCreated || inheritsSwarmID(now) {
		return nil
	}
	if err := c.config.Store.Verify(ctx, late.term); err != nil {
		return err
	}
	if _, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"v": {"1"}}}); err != nil {
		return err
	}
	e.Forget(id)
	c.config.Log.Warnf("Removed container %s, which reached node %s after its create had failed and its room had gone to another", late.container.Name, e.Name())
	return nil
}

// inheritsSwarmID reports whether a container was made directly on its engine, and only looks
// like a manager's because its image was committed from one.
func inheritsSwarmID(c *engine.Container) bool {
	return slices.ContainsFunc(c.Engine.Images(), func(image *engine.Image) bool {
		return image.Labels[label.SwarmID] == c.Labels[label.SwarmID]
	})
}
