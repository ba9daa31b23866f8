package view

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	apiimage "github.com/docker/docker/api/types/image"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// KeptRepository is the repository of the tags that a manager adds to stop an engine from dropping an image.
const KeptRepository = "shoal-kept"

// Image is an image for one platform, as one engine holds it. It never changes. In the
// containerd store several can have one ID.
type Image struct {
	Engine *Engine `json:"-"`
	// ID is a digest, which no upgrade of the engine changes. In the classic store it is the digest of the image's
	// configuration, and in the containerd store of its index or manifest.
	ID string
	// Tags and Digests are its names, in their short form.
	Tags, Digests []string
	// Kept says that it has a tag in KeptRepository, which is not among its names.
	Kept bool
	// Arrived is when the engine last tagged it, as of its first reading. An
	// original has an earlier time than the copies that were made of it.
	Arrived time.Time
	// Summary is its entry in the engine's list.
	Summary string
	*engine.Content
}

// Images returns the engine's images.
func (m *Mirror) Images() []*Image { return m.images.get() }

// RefreshImages reads the engine's images again, so that the mirror shows what
// was done to them before the call.
func (m *Mirror) RefreshImages(ctx context.Context) error { return m.images.refresh(ctx, m) }

func (m *Mirror) listImages(ctx context.Context, was []*Image) ([]*Image, error) {
	listed, err := m.client.ListByID(ctx, engine.Call{Path: "/images/json"})
	if err != nil {
		return nil, err
	}
	known := make(map[string][]*Image, len(was))
	for _, image := range was {
		known[image.ID] = append(known[image.ID], image)
	}
	is, err := fanout.Map(slices.Sorted(maps.Keys(listed)), concurrentInspects, func(id string) ([]*Image, error) {
		return m.readImage(ctx, listed[id], known[id])
	})
	return slices.Concat(is...), firstOf(err)
}

// readImage returns an Image for each platform of a list entry. It returns was if the entry is unchanged, and nothing
// if the image has been removed since it was listed, or the engine cannot read it.
func (m *Mirror) readImage(ctx context.Context, summary gjson.Result, was []*Image) ([]*Image, error) {
	// A saved view lacks the list of manifests.
	isWhole := len(was) > 0 && (was[0].Manifest == "" || was[0].Manifests != engine.Shared{})
	if isWhole && was[0].Summary == summary.Raw {
		return was, nil
	}
	summary = gjson.Parse(strings.Clone(decodable[apiimage.Summary](summary).Raw))
	listed := Image{
		Engine:  m.node,
		ID:      summary.Get("Id").Str,
		Tags:    shortNames[reference.NamedTagged](summary.Get("RepoTags")),
		Digests: shortNames[reference.Canonical](summary.Get("RepoDigests")),
		Summary: summary.Raw,
	}
	isKept := func(name string) bool {
		return strings.HasPrefix(name, KeptRepository+":") || strings.HasPrefix(name, KeptRepository+"@")
	}
	listed.Kept = slices.ContainsFunc(listed.Tags, isKept)
	listed.Tags, listed.Digests = slices.DeleteFunc(listed.Tags, isKept), slices.DeleteFunc(listed.Digests, isKept)
	var contents []*engine.Content
	// In the containerd store an image can gain a platform and keep its ID. Its size shows that.
	if isWhole && gjson.Get(was[0].Summary, "Size").Raw == summary.Get("Size").Raw {
		listed.Arrived = was[0].Arrived
		for _, image := range was {
			contents = append(contents, image.Content)
		}
	} else {
		var err error
		if contents, listed.Arrived, err = m.client.InspectPlatforms(ctx, listed.ID); engine.Refused(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if len(was) > 0 && !isWhole {
			listed.Arrived = was[0].Arrived
		}
	}
	images := make([]*Image, len(contents))
	for i, content := range contents {
		image := listed
		image.Content = content
		images[i] = &image
	}
	return images, nil
}

// Names returns the image's tags, its digests and its ID.
func (i *Image) Names() []string { return slices.Concat(i.Tags, i.Digests, []string{i.ID}) }

// shortNames returns the names that have the given form, such as tags. That also drops the "<none>" entries of old
// engines.
func shortNames[Form reference.Named](list gjson.Result) []string {
	var names []string
	for _, name := range list.Array() {
		parsed, _ := reference.ParseNormalizedNamed(name.Str)
		_, tagged := parsed.(reference.Tagged)
		_, digested := parsed.(reference.Digested)
		if _, ok := parsed.(Form); ok && tagged != digested {
			names = append(names, reference.FamiliarString(parsed))
		}
	}
	return names
}
