package images

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// ancestryTimeout is how long a node has to say which of its images were made from which.
const ancestryTimeout = 3 * time.Second

// Descends returns a test for whether a container's image is one of refs, or was made from one of them. It serves
// the "ancestor" filter of one request. An unknown image has no containers.
//
// It goes by the IDs that clients see. A copy of an image may have another ID than its original, and has no parent.
func (l *Lister) Descends(ctx context.Context, refs []string) func(*view.Container) bool {
	children := l.children(ctx)
	family := map[string]bool{}
	var add func(id string)
	add = func(id string) {
		if !family[id] {
			family[id] = true
			for _, child := range children[id] {
				add(child)
			}
		}
	}
	for _, ref := range refs {
		for _, id := range l.ancestorIDs(ref, children) {
			add(id)
		}
	}
	publicID := l.catalog.PublicIDs()
	return func(c *view.Container) bool { return family[publicID(c)] }
}

// ancestorIDs returns the public IDs of the image that ref means. That may be a parent which no list shows.
func (l *Lister) ancestorIDs(ref string, children map[string][]string) (ids []string) {
	m, err := l.catalog.Resolve(ref)
	if err != nil {
		return nil
	}
	for _, image := range m.Images {
		for _, held := range l.catalog.Index.CopiesOf(image) {
			if !slices.Contains(ids, held.ID) {
				ids = append(ids, held.ID)
			}
		}
	}
	for i, id := range ids {
		ids[i] = l.catalog.PublicID(id)
	}
	if len(m.Images) > 0 {
		return ids
	}
	for parent := range children {
		if strings.HasPrefix(parent, "sha256:"+strings.TrimPrefix(ref, "sha256:")) {
			ids = append(ids, parent)
		}
	}
	if len(ids) > 1 { // As on an engine, the beginning of several IDs finds nothing.
		return nil
	}
	return ids
}

// children returns the images that were made from each image, all by their public IDs. The chain of parents runs
// through images that the view lacks, so each node that has made images from others is asked. For one that does not
// answer, the view's part of the chain must do.
func (l *Lister) children(ctx context.Context) map[string][]string {
	ctx, cancel := context.WithTimeout(ctx, ancestryTimeout)
	defer cancel()
	children := map[string][]string{}
	link := func(parent, child string) {
		parent = l.catalog.PublicID(parent)
		children[parent] = append(children[parent], l.catalog.PublicID(child))
	}
	var makers []*view.Engine
	for _, e := range l.engines.All() {
		made := false
		for _, held := range e.Mirror.Images() {
			if parent := parentOf(held); parent != "" {
				link(parent, held.ID)
				made = true
			}
		}
		if made && e.Healthy() {
			makers = append(makers, e)
		}
	}
	lists, _ := fanout.Map(makers, view.Concurrency, func(e *view.Engine) (map[string]gjson.Result, error) {
		return e.ListByID(ctx, engine.Call{Path: "/images/json", Query: url.Values{"all": {"1"}}})
	})
	for _, listed := range lists {
		for id, image := range listed {
			if parent := image.Get("ParentId").Str; parent != "" {
				link(parent, id)
			}
		}
	}
	return children
}

func parentOf(held *view.Image) string { return gjson.Get(held.Summary, "ParentId").Str }
