package homes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Home returns the store's record of a name.
func (r *Register) Home(name string) store.Home { return r.store.Homes.Get(string(r.kind), name) }

// Put replaces the store's record of a name. The caller holds the name's lock.
func (r *Register) Put(ctx context.Context, home store.Home) error {
	err := r.store.Homes.Put(ctx, home)
	if err != nil {
		r.markStale(home.Name)
	}
	return err
}

// update calls Put if the record has changed.
func (r *Register) update(ctx context.Context, was, is store.Home) error {
	if slices.Equal(is.Nodes, was.Nodes) && is.Request == was.Request && is.ID == was.ID &&
		is.SharedBy == was.SharedBy && is.Fixed == was.Fixed {
		return nil
	}
	return r.Put(ctx, is)
}

func (r *Register) markStale(names ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		r.stale[name] = true
	}
}

// Changed updates the view and the store after e has created or removed the named resource. The caller holds the
// name's lock.
func (r *Register) Changed(ctx context.Context, e *view.Engine, name string) error {
	if err := e.Mirror.RefreshResources(ctx, r.kind); err != nil {
		return err
	}
	return r.Record(ctx, name)
}

// Record brings the store up to date with the engines. The caller holds the
// name's lock.
func (r *Register) Record(ctx context.Context, name string) error {
	was, unconfirmed := r.Home(name), r.unconfirmedCalls(name)
	// A node that connects or disconnects shows nothing for a moment, so the nodes that are away are listed both
	// before and after the view is read.
	away := func() []string {
		return slices.DeleteFunc(slices.Clone(was.Nodes), func(id string) bool {
			_, pending := unconfirmed[r.engines.ByID(id)]
			return !pending && r.viewIsComplete(id)
		})
	}
	awayBefore, seen := away(), r.seen(was)
	is, cache := r.settleScope(was, seen)
	if cache {
		is.Nodes = r.cacheNodes(was, seen)
		return r.update(ctx, was, is)
	}
	is.Nodes = slices.Concat(awayBefore, away())
	allAnswered := len(is.Nodes) == 0
	for _, resource := range seen {
		if resource.Local && (needsRecord(resource) || was.Request != "" || len(was.Nodes) > 0) {
			is.Nodes, is.SharedBy = append(is.Nodes, resource.Engine.ID), ""
		}
	}
	if shared := sharedCopy(seen); shared != nil {
		is.Nodes, is.SharedBy = append(is.Nodes, shared.Engine.ID), shared.Driver
	}
	slices.Sort(is.Nodes)
	is.Nodes = slices.Compact(is.Nodes)

	// A volume's request is needed until the volume exists. A network's is needed to move it, so it is kept until the
	// network is gone.
	switch made := slices.IndexFunc(seen, func(c *view.Resource) bool { return MadeFrom(was, c) }); {
	case r.kind == engine.Volume && len(seen) > 0, r.kind == engine.Network && made < 0 && allAnswered:
		is.Request, is.ID = "", ""
	case r.kind == engine.Network && made >= 0:
		is.ID = seen[made].ID
	}
	return r.update(ctx, was, is)
}

// MadeFrom reports whether a network was created from the request in a record. The record is written before the
// network is created, so it has no ID at first.
func MadeFrom(home store.Home, network *view.Resource) bool {
	return home.Request != "" && (home.ID == network.ID || home.ID == "" && slices.Contains(home.Nodes, network.Engine.ID))
}

// viewIsComplete reports whether the view shows all that a node has for the cluster. If so, a resource that is
// missing from the view does not exist.
func (r *Register) viewIsComplete(nodeID string) bool {
	if e := r.engines.ByID(nodeID); e != nil {
		return e.Healthy() || e.Status().Duplicate
	}
	_, belongs := r.store.Nodes.Get(nodeID)
	return !belongs
}

// sharedCopy returns one copy of a volume that its driver shares among nodes, and always the same one. It returns
// nil for any other kind of resource.
func sharedCopy(copies []*view.Resource) *view.Resource {
	unshared := func(c *view.Resource) bool { return c.Local || c.Kind != engine.Volume }
	if len(copies) == 0 || slices.ContainsFunc(copies, unshared) {
		return nil
	}
	return slices.MinFunc(copies, func(a, b *view.Resource) int { return cmp.Compare(a.Engine.ID, b.Engine.ID) })
}

// needsRecord reports whether a local resource should be recorded in the store. Anonymous volumes are not, because
// they come and go with their containers, and an ordinary create must not write to the store.
func needsRecord(resource *view.Resource) bool {
	if resource.Kind == engine.Volume {
		return !engine.IsID(resource.Name)
	}
	return !engine.IsPredefinedNetwork(resource.Name)
}

// Review makes the next Sync check the records of a node that has come back or been removed.
func (r *Register) Review(nodeID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.review[nodeID] = true
}

// ReviewAll makes the next Sync check every record. A manager calls it when it becomes the primary.
func (r *Register) ReviewAll() {
	for _, home := range r.store.Homes.All(string(r.kind)) {
		for _, id := range home.Nodes {
			// The previous primary may have left a create call in progress, and this one must wait for its effect.
			if e := r.engines.ByID(id); e != nil && home.Request != "" && home.ID == "" {
				r.markUnconfirmed(home.Name, e, lateEffect)
			}
		}
	}
	r.markStale(r.Names()...)
}

// SkipSync discards the work that is due for Sync. A manager calls it instead of Sync while it is not the primary.
func (r *Register) SkipSync() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.stale)
	clear(r.review)
	clear(r.unconfirmed)
}

// Sync records what was made or removed directly on the engines, and removes leftovers.
func (r *Register) Sync(ctx context.Context) {
	defer r.sweepLeftovers(ctx)
	// These nodes' records have been incomplete since a restore, and can now be completed from the view. They are
	// found first, so that all their resources are among the names.
	read := slices.Clone(r.store.Homes.Unrecorded(string(r.kind)).Nodes)
	read = slices.DeleteFunc(read, func(id string) bool { return !r.viewIsComplete(id) })
	err := fanout.Each(r.takeStale(), view.Concurrency, func(name string) error {
		unlock, err := r.Lock(ctx, name)
		if err != nil {
			r.markStale(name)
			return err
		}
		defer unlock()
		return r.Record(ctx, name)
	})
	if err == nil {
		err = r.markRecorded(ctx, read)
	}
	if err != nil && ctx.Err() == nil {
		r.log.WithError(err).Errorf("Cannot record where %ss live", r.kind)
	}
}

func (r *Register) takeStale() []string {
	r.mu.Lock()
	stale, review := r.stale, r.review
	r.stale, r.review = map[string]bool{}, map[string]bool{}
	for name := range r.unconfirmed {
		stale[name] = true
	}
	r.mu.Unlock()

	if len(review) > 0 {
		for _, home := range r.store.Homes.All(string(r.kind)) {
			if slices.ContainsFunc(home.Nodes, func(id string) bool { return review[id] }) {
				stale[home.Name] = true
			}
		}
	}
	return slices.Collect(maps.Keys(stale))
}

// CheckAbsent confirms that a name which neither the view nor the store knows is really unused. It fails while
// some node has been away since a restore, because that node may have got the resource after the backup was taken.
func (r *Register) CheckAbsent(name string) error {
	away := r.away(r.store.Homes.Unrecorded(string(r.kind)).Nodes)
	if len(away) == 0 {
		return nil
	}
	return fault.Unavailable("%s %s may be on %s, which has been away since the manager was restored: "+
		"wait for that, remove it with docker node rm, or name the node, as in NODE/%[2]s", r.kind, name, view.Names(away))
}

// markRecorded stores that the records of these nodes are complete again.
func (r *Register) markRecorded(ctx context.Context, nodeIDs []string) error {
	if len(nodeIDs) == 0 {
		return nil
	}
	unrecorded := r.store.Homes.Unrecorded(string(r.kind))
	recorded := func(id string) bool { return slices.Contains(nodeIDs, id) }
	unrecorded.Nodes = slices.DeleteFunc(slices.Clone(unrecorded.Nodes), recorded)
	return r.store.Homes.Put(ctx, unrecorded)
}
