package images

import (
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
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
