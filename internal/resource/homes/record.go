package homes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// Home returns what the store says of a name.
func (r *Register) Home(name string) store.Home { return r.store.Home(string(r.kind), name) }

// Put replaces what the store says of a name. The caller holds the name's lock.
func (r *Register) Put(ctx context.Context, home store.Home) error {
	err := r.store.PutHome(ctx, home)
	if err != nil {
		r.markUnsure(home.Name)
	}
	return err
}

// update is Put, unless the record stays as it was.
func (r *Register) update(ctx context.Context, was, is store.Home) error {
	if slices.Equal(is.Nodes, was.Nodes) && is.Request == was.Request && is.ID == was.ID && is.SharedBy == was.SharedBy {
		return nil
	}
	return r.Put(ctx, is)
}

func (r *Register) markUnsure(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsure[name] = true
}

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
	was, doubts := r.Home(name), r.doubtsAbout(name)
	is := was
	// A node that comes or goes meanwhile shows nothing for a moment, so look on both sides.
	away := func() []string {
		return slices.DeleteFunc(slices.Clone(was.Nodes), func(id string) bool {
			_, doubted := doubts[r.engines.ByID(id)]
			return !doubted && r.canDisprove(id)
		})
	}
	awayBefore, seen := away(), r.seen(was)
	is.Nodes = slices.Concat(awayBefore, away())
	allAnswered := len(is.Nodes) == 0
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
	switch made := slices.IndexFunc(seen, func(c *engine.Resource) bool { return MadeFrom(was, c) }); {
	case r.kind == engine.Volume && len(seen) > 0, r.kind == engine.Network && made < 0 && allAnswered:
		is.Request, is.ID = "", ""
	case r.kind == engine.Network && made >= 0:
		is.ID = seen[made].ID
	}
	return r.update(ctx, was, is)
}

// MadeFrom reports whether a network is the one that a record has the request of. The record
// is written before the network is made, and so has no ID at first.
func MadeFrom(home store.Home, network *engine.Resource) bool {
	return home.Request != "" && (home.ID == network.ID || home.ID == "" && slices.Contains(home.Nodes, network.Engine.ID))
}

// canDisprove reports whether a node's not showing a resource means that it has none.
func (r *Register) canDisprove(nodeID string) bool {
	if e := r.engines.ByID(nodeID); e != nil {
		return e.Healthy() || e.Status().Duplicate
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
	for _, home := range r.store.Homes(string(r.kind)) {
		r.doubtCreation(home)
	}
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
	clear(r.doubts)
}

// Sync records what was made or removed directly on the engines.
func (r *Register) Sync(ctx context.Context) {
	read := r.newlyRead() // first, so that all that they have is among the names
	err := fanout.Each(r.takeUnsure(), roster.Concurrency, func(name string) error {
		unlock, err := r.Lock(ctx, name)
		if err != nil {
			r.markUnsure(name)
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

func (r *Register) takeUnsure() []string {
	r.mu.Lock()
	unsure, review := r.unsure, r.review
	r.unsure, r.review = map[string]bool{}, map[string]bool{}
	for name := range r.doubts {
		unsure[name] = true
	}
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
