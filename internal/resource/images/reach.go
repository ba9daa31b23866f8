package images

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Things describes what removing ref would take away. A tag counts as old as it is itself, or as its image, whichever
// is the younger.
func (r *Remover) Things(ref string) (things []reach.Thing, err error) {
	m, err := r.catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	entries := m.Entries()
	for _, e := range entries {
		things = append(things, r.thing(e))
	}
	if len(entries) == 0 && !m.Unknown() { // Its nodes are away.
		things = []reach.Thing{{Kind: "image"}}
	}
	for i := range things {
		if things[i].Name = ref; m.IsTag {
			things[i].Created = later(things[i].Created, r.taggedAt(m.Name))
		}
	}
	return things, nil
}

// thing describes an image. One that was built long ago is new to the cluster if all of its tags are.
func (r *Remover) thing(e *catalog.Entry) reach.Thing {
	t := reach.Thing{Kind: "image", Name: e.ID, Ref: e.ID, Created: e.Sample.Created}
	for _, id := range e.IDs {
		t.On = append(t.On, catalog.NodesOf(r.catalog.Index.HoldersOf(id))...)
	}
	if len(e.Tags) > 0 {
		oldest := slices.MinFunc(e.Tags, func(a, b string) int { return r.taggedAt(a).Compare(r.taggedAt(b)) })
		t.Created = later(t.Created, r.taggedAt(oldest))
	}
	return t
}

func (r *Remover) taggedAt(tag string) time.Time { return r.store.Tags.Get(tag).Since }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// spareCopy returns the copy of an image on a confined caller's node, if another node has the very same. Pruning that
// frees the caller's disk, and takes nothing from the cluster.
func spareCopy(e *catalog.Entry, within *reach.Reach) *view.Image {
	for _, own := range e.Copies {
		isTwin := func(other *view.Image) bool {
			lacks := func(tag string) bool { return !slices.Contains(other.Tags, tag) }
			return other.Engine != own.Engine && other.ID == own.ID && !other.Partial && !slices.ContainsFunc(own.Tags, lacks)
		}
		if within != nil && within.IsHome(own.Engine) && slices.ContainsFunc(e.Copies, isTwin) {
			return own
		}
	}
	return nil
}

// dropCopy deletes one node's copy of an image, and leaves its names as they are in the cluster.
func (r *Remover) dropCopy(ctx context.Context, held *view.Image) ([]image.DeleteResponse, error) {
	if err := r.deleteCopy(ctx, held, removal{}); err != nil || stillExists(held) {
		return nil, err
	}
	return []image.DeleteResponse{{Deleted: held.Engine.Name() + "/" + held.ID}}, nil
}
