package images

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// Choice is what a reference to an image means at one moment.
type Choice struct {
	service *Service
	name    name
	// candidates are the images of that name that healthy nodes have, best first.
	candidates []*engine.Content
	// recorded is what the store says of the name, whether or not nodes have it.
	recorded []store.TaggedImage
	// platform is the one asked for, if any was.
	platform engine.Platform
}

// Choose resolves a tag, a digest, an ID or the beginning of an ID. It is no
// error if no node has the image.
func (s *Service) Choose(ref string) (*Choice, error) {
	parsed, err := parseName(ref)
	if err != nil {
		return nil, err
	}
	choice := s.choose(parsed)
	if choice.unknown() && partialID.MatchString(ref) {
		return cmp.Or(s.chooseByID(idPrefix+strings.TrimPrefix(ref, idPrefix)), choice), nil
	}
	return choice, nil
}

func (s *Service) choose(n name) *Choice {
	choice := &Choice{service: s, name: n, recorded: s.store.Tag(n.text).Images}
	for _, image := range choice.recorded {
		if content := s.catalog.available(image.Fingerprint); content != nil {
			choice.candidates = append(choice.candidates, content)
		}
	}
	if len(choice.recorded) == 0 {
		// A digest or an ID cannot move, so even a node that is away may say what it means.
		named := s.catalog.named(n.text, func(image *engine.Image) bool {
			return !n.isTag || image.Engine.Healthy() && s.counts(image, n.text)
		})
		choice.candidates = slices.DeleteFunc(named, func(image *engine.Content) bool { return s.catalog.available(image.Fingerprint) == nil })
		slices.SortFunc(choice.candidates, newestFirst)
	}
	return choice
}

func (s *Service) chooseTag(tag string) *Choice { return s.choose(name{text: tag, isTag: true}) }

// chooseByID finds an image by any ID that a client may have been shown, even
// if the nodes that knew it by that ID are gone. As on an engine, a prefix of
// several IDs finds nothing: it may be a name, such as "db", that is yet to be pulled.
func (s *Service) chooseByID(prefix string) *Choice {
	fingerprints := map[string]string{} // by ID
	for _, id := range s.catalog.namesWithPrefix(prefix) {
		for _, image := range s.catalog.holdersOf(id) {
			fingerprints[id] = image.Fingerprint
		}
	}
	for _, tag := range s.store.Tags() {
		for _, image := range tag.Images {
			if strings.HasPrefix(image.ID, prefix) {
				fingerprints[image.ID] = image.Fingerprint
			}
		}
	}
	for id, fingerprint := range fingerprints {
		if content := s.catalog.available(fingerprint); content != nil && len(fingerprints) == 1 {
			return &Choice{service: s, name: name{text: id}, candidates: []*engine.Content{content}}
		}
	}
	return nil
}

// unknown reports whether neither the store nor a healthy node knows the name.
func (c *Choice) unknown() bool { return len(c.candidates)+len(c.recorded) == 0 }

// includes reports whether the reference may stand for an image.
func (c *Choice) includes(image *engine.Content) bool {
	return slices.ContainsFunc(c.candidates, func(other *engine.Content) bool { return other.Fingerprint == image.Fingerprint })
}

// counts reports whether a name that a node gives an image is the cluster's too,
// and not a tag that has since moved or been removed.
func (s *Service) counts(image *engine.Image, name string) bool {
	record := s.store.Tag(name)
	if len(record.Images) == 0 {
		return !slices.Contains(record.LeftOn, image.Engine.ID)
	}
	return slices.ContainsFunc(record.Images, func(meant store.TaggedImage) bool { return meant.Fingerprint == image.Fingerprint })
}

func newestFirst(a, b *engine.Content) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Fingerprint, b.Fingerprint))
}

// For narrows the choice to one platform, unless that is the zero one.
func (c *Choice) For(platform engine.Platform) {
	if platform == (engine.Platform{}) {
		return
	}
	c.platform = platform
	c.candidates = slices.DeleteFunc(c.candidates, func(image *engine.Content) bool { return !platform.Runs(image.Platform) })
}

// Candidates returns the images that the reference may stand for, best first.
func (c *Choice) Candidates() []*engine.Content { return c.candidates }

// RunsOn reports whether the image exists for a platform that e can run.
func (c *Choice) RunsOn(e *engine.Engine) bool { return c.runnableOn(e) != nil }

// HeldBy reports whether e knows an image by the chosen reference.
func (c *Choice) HeldBy(e *engine.Engine) bool { return heldBy(e, c.name.text) != nil }

// Holders returns the IDs of the nodes that need no transfer.
func (c *Choice) Holders() map[string]bool {
	holders := map[string]bool{}
	for _, candidate := range c.candidates {
		for _, image := range c.service.catalog.copiesOf(candidate.Fingerprint) {
			holders[image.Engine.ID] = true
		}
	}
	return holders
}

// runnableOn returns the candidate that suits e best, or nil.
func (c *Choice) runnableOn(e *engine.Engine) *engine.Content {
	for _, platform := range e.Status().Platforms {
		if i := slices.IndexFunc(c.candidates, func(image *engine.Content) bool { return platform.Runs(image.Platform) }); i >= 0 {
			return c.candidates[i]
		}
	}
	return nil
}

func (s *Service) healthyCopies(image *engine.Content) []*engine.Image {
	return slices.DeleteFunc(s.catalog.copiesOf(image.Fingerprint), func(held *engine.Image) bool { return !held.Engine.Healthy() })
}

// heldBy returns the image that e knows by name, or nil.
func heldBy(e *engine.Engine, name string) *engine.Image {
	return first(e.Images(), func(image *engine.Image) bool {
		return image.ID == name || slices.Contains(image.Tags, name) || slices.Contains(image.Digests, name)
	})
}

// copyOn returns e's copy of an image, or nil.
func copyOn(e *engine.Engine, fingerprint string) *engine.Image {
	return first(e.Images(), func(image *engine.Image) bool { return image.Fingerprint == fingerprint })
}

func first(images []*engine.Image, matches func(*engine.Image) bool) *engine.Image {
	if i := slices.IndexFunc(images, matches); i >= 0 {
		return images[i]
	}
	return nil
}
