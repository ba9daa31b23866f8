package homes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// Home returns what the store says of a name.
func (r *Register) Home(name string) store.Home { return r.store.Home(string(r.kind), name) }

// Put replaces what the store says of a name. The caller holds the name's lock.
func (r *Register) Put(ctx context.Context, home store.Home) error { return r.store.PutHome(ctx, home) }

// Changed is called after e has created or removed what has the name, with the
// name's lock held. When it returns, lists and the store show the change.
func (r *Register) Changed(ctx context.Context, e *engine.Engine, name string) error {
	if err := e.RefreshResources(ctx, r.kind); err != nil {
		return err
	}
	return r.Record(ctx, name)
}

// Record brings the store up to date with the engines. The caller holds the
// name's lock.
func (r *Register) Record(ctx context.Context, name string) error {
	was := r.Home(name)
	is := was
	// A node that comes or goes meanwhile shows nothing for a moment, so look on both sides.
	away := func() []string { return slices.DeleteFunc(slices.Clone(was.Nodes), r.canDisprove) }
	awayBefore, seen := away(), r.seen(was)
	is.Nodes = slices.Concat(awayBefore, away())
	for _, resource := range seen {
		if resource.Local && (pins(resource) || was.Request != "" || len(was.Nodes) > 0) {
			is.Nodes, is.SharedBy = append(is.Nodes, resource.Engine.ID), ""
		}
	}
	if witness := sharedWitness(seen); witness != nil {
		is.Nodes, is.SharedBy = append(is.Nodes, witness.Engine.ID), witness.Driver
	}
	slices.Sort(is.Nodes)
	is.Nodes = slices.Compact(is.Nodes)

	// A volume's request is done with once it is made, and a network's once it is gone.
	if r.kind == engine.Volume && len(seen) > 0 || len(is.Nodes) == 0 && len(was.Nodes) > 0 {
		is.Request = ""
	}
	if slices.Equal(is.Nodes, was.Nodes) && is.Request == was.Request && is.SharedBy == was.SharedBy {
		return nil
	}
	return r.Put(ctx, is)
}

// canDisprove reports whether a node's not showing a resource means that it has none.
func (r *Register) canDisprove(nodeID string) bool {
	if e := r.engines.ByID(nodeID); e != nil {
		return e.Healthy()
	}
	_, belongs := r.store.Node(nodeID)
	return !belongs
}

// sharedWitness returns one copy of a volume that its driver shares among nodes,
// always the same, or nil if the copies are anything else.
func sharedWitness(copies []*engine.Resource) *engine.Resource {
	if len(copies) == 0 || slices.ContainsFunc(copies, func(c *engine.Resource) bool { return c.Local || c.Kind != engine.Volume }) {
		return nil
	}
	return slices.MinFunc(copies, func(a, b *engine.Resource) int { return cmp.Compare(a.Engine.ID, b.Engine.ID) })
}

// pins reports whether a local resource needs a record that it does not have.
// Anonymous volumes come and go with their containers, whose ordinary create must
// not write to the store.
func pins(resource *engine.Resource) bool {
	if resource.Kind == engine.Volume {
		return !engine.IsID(resource.Name)
	}
	return !engine.IsPredefinedNetwork(resource.Name)
}

// Review has the next Sync check what the store says of a node, which has come
// back or been removed.
func (r *Register) Review(nodeID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.review[nodeID] = true
}

// ReviewAll has the next Sync check every record, for a manager that has just become the primary.
func (r *Register) ReviewAll() {
	names := r.Names()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		r.unsure[name] = true
	}
}

// SkipSync forgets what is due for a Sync, for a manager that is not the primary.
func (r *Register) SkipSync() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.unsure)
	clear(r.review)
}

// Sync records what was made or removed directly on the engines.
func (r *Register) Sync(ctx context.Context) {
	err := fanout.Each(r.takeUnsure(), roster.Concurrency, func(name string) error {
		defer r.Lock(name)()
		err := r.Record(ctx, name)
		if err != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unsure[name] = true
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		r.log.WithError(err).Errorf("Cannot record where %ss live", r.kind)
	}
}

func (r *Register) takeUnsure() []string {
	r.mu.Lock()
	unsure, review := r.unsure, r.review
	r.unsure, r.review = map[string]bool{}, map[string]bool{}
	r.mu.Unlock()

	if len(review) > 0 {
		for _, home := range r.store.Homes(string(r.kind)) {
			if slices.ContainsFunc(home.Nodes, func(id string) bool { return review[id] }) {
				unsure[home.Name] = true
			}
		}
	}
	return slices.Collect(maps.Keys(unsure))
}
