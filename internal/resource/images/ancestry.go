package images

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const ancestryTimeout = 3 * time.Second

// Descends returns a test for whether a container's image is one of refs, or
// was made from one. An unknown image has no containers.
func (s *Service) Descends(ctx context.Context, refs []string) func(*engine.Container) bool {
	var copies []*engine.Image
	for _, ref := range refs {
		if choice, err := s.Choose(ref); err == nil {
			for _, image := range choice.candidates {
				copies = append(copies, s.catalog.copiesOf(image.identity)...)
			}
		}
	}
	imageIDs, containerIDs := map[string]bool{}, map[string]bool{}
	for _, image := range copies {
		imageIDs[image.ID] = true
	}

	// Lineage runs through images that no list shows, so a node that has made
	// images from others is asked. One that does not answer goes without.
	ctx, cancel := context.WithTimeout(ctx, ancestryTimeout)
	defer cancel()
	descendants, _ := fanout.Map(slices.DeleteFunc(copies, func(image *engine.Image) bool {
		return !image.Engine.Healthy() || !slices.ContainsFunc(image.Engine.Images(), hasParent)
	}), roster.Concurrency, func(image *engine.Image) (map[string]gjson.Result, error) {
		filter := rawjson.Encode(map[string][]string{"ancestor": {image.ID}})
		return image.Engine.ListByID(ctx, engine.Call{Path: "/containers/json", Query: url.Values{"all": {"1"}, "filters": {filter}}})
	})
	for _, listed := range descendants {
		for id := range listed {
			containerIDs[id] = true
		}
	}
	return func(c *engine.Container) bool { return imageIDs[c.ImageID] || containerIDs[c.ID] }
}

func hasParent(image *engine.Image) bool { return parentOf(image) != "" }

func parentOf(image *engine.Image) string { return gjson.Get(image.Summary, "ParentId").Str }
