package homes

import (
	"context"
	"net/http"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// leftoverKind is the kind of the records that list the nodes which still have a copy of a removed cache volume.
// Such a leftover is hidden, so the name is free at once, and it goes when its node is back.
const leftoverKind = "leftover"

func (r *Register) leftovers(name string) store.Home { return r.store.Homes.Get(leftoverKind, name) }

func (r *Register) isLeftover(v *view.Resource) bool {
	return IsCache(v) && slices.Contains(r.leftovers(v.Name).Nodes, v.Engine.ID)
}

// RemoveCopies removes the copies of a cache volume from some nodes. A copy that cannot be removed now becomes a
// leftover, unless its engine says that it is in use. The caller holds the name's lock.
func (r *Register) RemoveCopies(ctx context.Context, name string, engines []*view.Engine) error {
	left, err := fanout.Map(engines, view.Concurrency, func(e *view.Engine) (nodeID string, _ error) {
		if !e.Healthy() {
			return e.ID, nil
		}
		err := r.removeCopy(ctx, e, name)
		if err == nil || errdefs.IsConflict(err) {
			return "", err
		}
		return e.ID, nil
	})
	if err != nil {
		return err
	}
	was := r.leftovers(name)
	is := was
	for _, id := range left {
		if id != "" {
			is.Nodes = With(is.Nodes, id)
		}
	}
	return r.update(ctx, was, is)
}

func (r *Register) removeCopy(ctx context.Context, e *view.Engine, name string) error {
	call := engine.Call{Method: http.MethodDelete, Path: "/volumes/" + name}
	if _, err := r.Quietly(ctx, e, events.ActionDestroy, name, call); err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	return e.Mirror.RefreshResources(ctx, r.kind)
}

// DropLeftover removes the leftover of a name from a node, if it has one. An engine would answer a create of that name
// with it. The caller holds the name's lock.
func (r *Register) DropLeftover(ctx context.Context, nodeID, name string) error {
	record := r.leftovers(name)
	if !slices.Contains(record.Nodes, nodeID) {
		return nil
	}
	if e := r.engines.ByID(nodeID); e != nil {
		if err := r.removeLeftover(ctx, e, name); err != nil {
			return err
		}
	}
	record.Nodes = slices.DeleteFunc(slices.Clone(record.Nodes), func(id string) bool { return id == nodeID })
	return r.Put(ctx, record)
}

func (r *Register) removeLeftover(ctx context.Context, e *view.Engine, name string) error {
	if err := view.Reachable(e, "volume "+name); err != nil {
		return err
	}
	isCopy := func(v *view.Resource) bool { return v.Name == name && IsCache(v) }
	if !slices.ContainsFunc(e.Mirror.Resources(r.kind), isCopy) {
		return nil
	}
	for _, c := range e.Mirror.Containers() {
		if slices.Contains(c.Volumes, name) {
			return fault.Conflict("node %s still has a copy of the removed cache volume %s, "+
				"because container %s has it: remove that container", e.Name(), name, c.Name)
		}
	}
	return r.removeCopy(ctx, e, name)
}

// sweepLeftovers drops the leftovers of the nodes that are back, or have left the cluster. What fails is tried again
// in the next round.
func (r *Register) sweepLeftovers(ctx context.Context) {
	if r.kind != engine.Volume {
		return
	}
	_ = fanout.Each(r.store.Homes.All(leftoverKind), view.Concurrency, func(record store.Home) error {
		unlock, err := r.Lock(ctx, record.Name)
		if err != nil {
			return err
		}
		defer unlock()
		for _, id := range record.Nodes {
			if r.viewIsComplete(id) {
				_ = r.DropLeftover(ctx, id, record.Name)
			}
		}
		return nil
	})
}
