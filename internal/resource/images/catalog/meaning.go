package images

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// Choice is what a reference to an image means at one moment.
type Choice struct {
	service *Service
	name    name
	// meant has an image for each platform, best first, whether or not a healthy node has it.
	meant []identity
	// candidates are those of them that healthy nodes have.
	candidates []candidate
	// recorded says that the store, and not the engines, gave the name its meaning.
	recorded bool
	// disputed says that nodes have different images under a tag that has no record. The newest is
	// then listed under it, but none may be used by it: see dispute.
	disputed bool
	// refusal is why the name has no meaning for now, if it has none.
	refusal error
	// platform is the one asked for, if any was.
	platform engine.Platform
}

// candidate is an image together with one of its copies.
type candidate struct {
	identity
	held *engine.Image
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

// chooseInTurn resolves a reference, and holds off other changes to it, to its images and their
// tags, and to the further tags given, until end is called.
func (s *Service) chooseInTurn(ctx context.Context, ref string, further ...string) (choice *Choice, end func(), err error) {
	var held []string
	for end = func() {}; ; {
		if choice, err = s.Choose(ref); err != nil {
			end()
			return nil, nil, err
		}
		needed := append([]string{choice.name.text}, further...)
		for _, e := range choice.entries() {
			needed = slices.Concat(needed, e.ids, e.tags)
		}
		if !slices.ContainsFunc(needed, func(key string) bool { return !slices.Contains(held, key) }) {
			return choice, end, nil
		}
		end()
		held = append(held, needed...)
		if end, err = s.turns.Take(ctx, held...); err != nil {
			return nil, nil, err
		}
	}
}

func (s *Service) choose(n name) *Choice {
	record, doubt := s.record(n.text)
	choice := Choice{service: s, name: n, recorded: len(record.Images) > 0, refusal: doubt}
	switch {
	case doubt != nil:
	case choice.recorded:
		choice.meant = s.meantBy(record)
	default:
		named := s.namedOnEngines(n.text, record.LeftOn)
		choice.meant = s.meantByEngines(n, named)
		choice.disputed = n.isTag && slices.ContainsFunc(named, func(held *engine.Image) bool { return !choice.includes(held) })
	}
	return choice.located()
}

func (s *Service) chooseTag(tag string) *Choice { return s.choose(name{text: tag, isTag: true}) }

// located returns the choice with the candidates that there are now.
func (c Choice) located() *Choice {
	c.candidates = nil
	for _, image := range c.meant {
		if held := c.service.catalog.find(image, c.service.isUsable); held != nil {
			c.candidates = append(c.candidates, candidate{image, held})
		}
	}
	return &c
}

// namedOnEngines returns a copy of each image that has a name on some node, other than those where it
// was removed. Nodes that are away have their say too, or a meaning would change with their health.
func (s *Service) namedOnEngines(name string, leftOn []string) []*engine.Image {
	return s.catalog.named(name, func(held *engine.Image) bool { return !slices.Contains(leftOn, held.Engine.ID) })
}

// meantByEngines returns what a name without a record means: the newest of its images for each platform.
func (s *Service) meantByEngines(n name, named []*engine.Image) (meant []identity) {
	slices.SortFunc(named, func(a, b *engine.Image) int {
		// The containerd store has all that the classic one has, and more.
		if order := cmp.Or(b.Created.Compare(a.Created), compareBool(b.Containerd, a.Containerd)); order != 0 || a.ID == b.ID {
			return cmp.Or(order, cmp.Compare(a.Platform.String(), b.Platform.String()), cmp.Compare(a.Fingerprint, b.Fingerprint))
		}
		return s.catalog.older(b.ID, a.ID)
	})
	for _, held := range named {
		image := identityOf(held)
		image.unrecorded = true
		if n.isDigest() {
			image.claim = n.text
		} else if slices.ContainsFunc(meant, func(newer identity) bool { return newer.platform == held.Platform }) {
			continue
		}
		meant = append(meant, image)
	}
	return meant
}

// pulledAs reports whether a copy is known to be in the repository of a tag. The containerd
// store does not tell, since it makes up a digest for every tag.
func pulledAs(held *engine.Image, tag string) bool {
	return !held.Containerd && hasDigestFor(tag, held.Digests)
}

// chooseByID finds an image by any ID that a client may have been shown, even
// if the nodes that knew it by that ID are gone. As on an engine, a prefix of
// several IDs finds nothing: it may be a name, such as "db", that is yet to be pulled.
func (s *Service) chooseByID(prefix string) *Choice {
	meanings := map[string][]identity{}
	for _, id := range s.catalog.ids(prefix) {
		meanings[id] = s.meantByEngines(name{text: id}, s.namedOnEngines(id, s.store.Tag(id).LeftOn))
	}
	for _, record := range s.store.Tags() {
		for _, image := range record.Images {
			for _, id := range []string{image.ID, image.Digest} {
				if strings.HasPrefix(id, prefix) {
					meanings[id] = append(meanings[id], s.recordedAs(record.Name, image))
				}
			}
		}
	}
	for id, meant := range meanings {
		if choice := (Choice{service: s, name: name{text: id}, meant: meant}).located(); len(meanings) == 1 && !choice.unknown() {
			return choice
		}
	}
	return nil
}

// unknown reports whether neither the store nor a healthy node knows the name.
func (c *Choice) unknown() bool { return len(c.candidates) == 0 && !c.recorded }

// includes reports whether a copy is of an image that the reference means.
func (c *Choice) includes(held *engine.Image) bool {
	return slices.ContainsFunc(c.meant, func(image identity) bool { return c.service.catalog.is(held, image) })
}

// counts reports whether a tag that a node gives an image is still the node's to keep, and
// not one that has since moved or been removed.
func (s *Service) counts(held *engine.Image, tag string) bool {
	record, doubt := s.record(tag)
	if doubt != nil || len(record.Images) == 0 {
		return !slices.Contains(record.LeftOn, held.Engine.ID)
	}
	return (&Choice{service: s, meant: s.meantBy(record)}).includes(held)
}

// For narrows the choice to what a platform can run, unless that is the zero one.
func (c *Choice) For(platform engine.Platform) {
	if platform == (engine.Platform{}) {
		return
	}
	c.platform = platform
	exact := slices.ContainsFunc(c.candidates, func(image candidate) bool { return image.held.Platform == platform })
	c.candidates = slices.DeleteFunc(c.candidates, func(image candidate) bool {
		return !platform.Runs(image.held.Platform) || exact && image.held.Platform != platform
	})
}

// Candidates returns the images that the reference may stand for, best first.
func (c *Choice) Candidates() []*engine.Content {
	contents := make([]*engine.Content, len(c.candidates))
	for i, image := range c.candidates {
		contents[i] = image.held.Content
	}
	return contents
}

// RunsOn reports whether the image exists for a platform that e can run.
func (c *Choice) RunsOn(e *engine.Engine) bool { return c.runnableOn(e) != nil }

// HeldBy reports whether e knows an image by the chosen reference.
func (c *Choice) HeldBy(e *engine.Engine) bool { return heldBy(e, c.name.text) != nil }

// Holders returns the IDs of the nodes that need no transfer.
func (c *Choice) Holders() map[string]bool {
	holders := map[string]bool{}
	for _, image := range c.candidates {
		for _, held := range c.service.catalog.copiesOf(image.identity) {
			holders[held.Engine.ID] = true
		}
	}
	return holders
}

// runnableOn returns the candidate that suits e best, or nil. Of several variants that is the
// latest which e can run, or the first if e does not say which it has.
func (c *Choice) runnableOn(e *engine.Engine) (best *candidate) {
	for _, platform := range e.Status().Platforms {
		for i, image := range c.candidates {
			if !platform.Runs(image.held.Platform) {
				continue
			}
			if variant := image.held.Platform.Variant; best == nil ||
				variant != best.held.Platform.Variant && (variant > best.held.Platform.Variant) == (platform.Variant != "") {
				best = &c.candidates[i]
			}
		}
		if best != nil {
			break
		}
	}
	return best
}

// heldBy returns the image that e knows by name, for its usual platform, or nil.
func heldBy(e *engine.Engine, name string) *engine.Image {
	return first(e.Images(), func(held *engine.Image) bool { return goesBy(held, name) })
}

// platformsHeld returns what e has under a name, for every platform.
func platformsHeld(e *engine.Engine, name string) (all []*engine.Image) {
	for _, held := range e.Images() {
		if goesBy(held, name) {
			all = append(all, held)
		}
	}
	return all
}

func goesBy(held *engine.Image, name string) bool {
	return held.ID == name || slices.Contains(held.Tags, name) || slices.Contains(held.Digests, name)
}

// copyOn returns e's copy of an image, the original if it has that, or nil.
func (s *Service) copyOn(e *engine.Engine, image identity) (found *engine.Image) {
	for _, held := range e.Images() {
		if (found == nil || held.ID == image.original) && s.catalog.is(held, image) {
			found = held
		}
	}
	return found
}

func first(images []*engine.Image, matches func(*engine.Image) bool) *engine.Image {
	if i := slices.IndexFunc(images, matches); i >= 0 {
		return images[i]
	}
	return nil
}
