package images

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Prune removes the images that the cluster as a whole does not use. It cannot leave that to each engine, whose
// tags may be stale, and whose images may be in use on other nodes.
func (r *Remover) Prune(ctx context.Context, args filters.Args, within *reach.Reach) (report prune.Report, err error) {
	selected, err := r.pruneFilter(prune.Without(args, prune.Scope))
	if err != nil {
		return report, err
	}
	prunable := func(e *catalog.Entry) bool {
		return selected(e) && (within.Has(r.thing(e)) || spareCopy(e, within) != nil)
	}
	ctx = context.WithoutCancel(ctx)
	unused := slices.DeleteFunc(r.catalog.Entries(), func(e *catalog.Entry) bool { return !prunable(e) })
	sizes := unsharedSizes(ctx, unused)
	for _, e := range unused { // newest first, which removes children before their parents
		removed, err := r.pruneImage(ctx, e, prunable, within)
		if err != nil {
			return report, err
		}
		for _, item := range removed {
			report.Deleted = append(report.Deleted, json.RawMessage(rawjson.Encode(item)))
		}
		for _, held := range e.Copies {
			if len(removed) > 0 && catalog.HeldBy(held.Engine, held.ID) == nil {
				report.SpaceReclaimed += sizes[held.Engine][held.ID]
			}
		}
	}
	_, away := prune.Split(slices.DeleteFunc(r.engines.All(), func(e *view.Engine) bool { return !within.IsHome(e) }))
	return report, prune.SkippedError(away, args)
}

// pruneImage removes an image, unless it has come into use since it was listed.
func (r *Remover) pruneImage(
	ctx context.Context, listed *catalog.Entry, prunable entryFilter, within *reach.Reach,
) ([]image.DeleteResponse, error) {
	m, unlock, err := r.catalog.ResolveAndLock(ctx, listed.Sample.ID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	e, _ := m.BestEntry() // nil if the image has gone meanwhile
	if e == nil || !prunable(e) {
		return nil, nil
	}
	pinned, end := r.retainer.beginRemoval(e)
	defer end()
	// A create may have finished and unpinned the image since prunable looked for containers.
	if pinned || len(usersOf(e, r.containers)) > 0 {
		return nil, nil
	}
	if spare := spareCopy(e, within); !within.Has(r.thing(e)) {
		return r.dropCopy(ctx, spare)
	}
	return r.apply(ctx, removal{records: r.catalog.WithoutImage(e), images: []*catalog.Entry{e}})
}

// pruneFilter returns a filter that passes the images which a prune with these arguments removes.
func (r *Remover) pruneFilter(args filters.Args) (entryFilter, error) {
	if err := args.Validate(inventory.FilterKeys("dangling", "label", "label!", "until")); err != nil {
		return nil, err
	}
	danglingOnly, err := args.GetBoolOrDefault("dangling", true)
	if err != nil {
		return nil, err
	}
	// The containers on an unread node are unknown, and that node would lose a pruned tag when it returns.
	if unread := r.engines.Unread(r.store); len(unread) > 0 && !danglingOnly {
		return nil, fault.Unavailable("nothing was pruned, since containers on %s may use any image: "+
			"wait for it, remove it with docker node rm, or prune without --all", view.Names(unread))
	}
	passes, err := compileFilters(r.catalog, prune.Without(args, "dangling"))
	if err != nil {
		return nil, err
	}
	// An image whose tag is being written looks dangling, since the tag has not been recorded yet.
	beingWritten := func(held *view.Image) bool {
		return slices.ContainsFunc(held.Tags, func(tag string) bool { return r.tagger.mayBeWriting(held.Engine, tag) })
	}
	return func(e *catalog.Entry) bool {
		return (!danglingOnly || len(e.Tags) == 0 && !e.Shadowed) && passes(e) &&
			len(usersOf(e, r.containers)) == 0 && !slices.ContainsFunc(e.Copies, beingWritten)
	}, nil
}

// unsharedSizes returns, by engine and ID, the space that each copy shares with no other image. The sizes are only
// for the report, so those of an engine that fails count as 0.
func unsharedSizes(ctx context.Context, entries []*catalog.Entry) map[*view.Engine]map[string]uint64 {
	sizes := map[*view.Engine]map[string]uint64{}
	for _, e := range entries {
		for _, held := range e.Copies {
			sizes[held.Engine] = map[string]uint64{}
		}
	}
	_ = fanout.Each(slices.Collect(maps.Keys(sizes)), view.Concurrency, func(e *view.Engine) error {
		listed, err := e.ListByID(ctx, engine.Call{Path: "/images/json", Query: url.Values{"shared-size": {"1"}}})
		for id, summary := range listed {
			sizes[e][id] = uint64(max(summary.Get("Size").Int()-max(summary.Get("SharedSize").Int(), 0), 0))
		}
		return err
	})
	return sizes
}

// Sweep takes removed tags and images from the nodes that were away when they were removed. It also removes the
// hidden tags that are no longer needed, and brings the records up to date. The leader calls it periodically.
func (r *Remover) Sweep(ctx context.Context) {
	for _, e := range r.engines.Healthy() {
		r.retainer.removeHiddenTags(ctx, e)
	}
	name, err := r.catalog.Records.Update(ctx, func(record store.Tag) store.Tag {
		record, _ = r.removeFromNodes(ctx, record) // a node that fails stays in the record, for the next sweep
		return record
	})
	if err != nil && ctx.Err() == nil {
		r.log.WithError(err).Errorf("Cannot update the record of %s", name)
	}
}

// removeFromNodes takes a removed tag or image from the healthy nodes that its record lists. It returns the record
// with only the nodes that may still have it.
func (r *Remover) removeFromNodes(ctx context.Context, record store.Tag) (store.Tag, error) {
	remove := r.retainer.removeStaleTag
	if catalog.IsID(record.Name) {
		remove = r.deleteRemovedImage
	}
	left, err := fanout.Map(record.LeftOn, view.Concurrency, func(nodeID string) (stillOn string, err error) {
		if _, belongs := r.store.Nodes.Get(nodeID); !belongs {
			return "", nil
		}
		if e := r.engines.ByID(nodeID); e != nil && e.Healthy() {
			if err := remove(ctx, e, record.Name); err == nil {
				return "", nil
			} else if !errors.Is(err, errBeingWritten) {
				return nodeID, err
			}
		}
		return nodeID, nil
	})
	record.LeftOn = slices.DeleteFunc(left, func(nodeID string) bool { return nodeID == "" })
	return record, err
}

// deleteRemovedImage deletes e's copy of an image that was removed while e was away, unless it is in use there.
func (r *Remover) deleteRemovedImage(ctx context.Context, e *view.Engine, id string) error {
	if held := catalog.HeldBy(e, id); held != nil && r.catalog.Records.IsRemoved(held) {
		if err := r.deleteCopy(ctx, held, removal{}); !errdefs.IsConflict(err) {
			return err
		}
	}
	return nil
}
