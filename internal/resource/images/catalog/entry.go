package images

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// entry is one image as clients see it, whichever nodes have copies.
type entry struct {
	*engine.Image // the copy that speaks for it
	// id is the one that clients see, and ids are all that it has on nodes, healthy or not.
	id  string
	ids []string
	// copies has those on healthy nodes, one for each node and ID.
	copies        []*engine.Image
	tags, digests []string
	// outvoted says that a node gives it a tag which means another image in the cluster, although
	// nobody has moved that tag through a manager, or no node has the image that it was moved to.
	outvoted bool
}

// entries returns the images that healthy nodes have, newest first.
func (s *Service) entries() []*entry {
	var entries []*entry
	for id, ids := range s.idsByPublicID() {
		if e := s.newEntry(id, ids); e != nil {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.id, b.id)) })
	return entries
}

func (s *Service) idsByPublicID() map[string][]string {
	groups := map[string][]string{}
	for _, id := range s.catalog.ids("") {
		public := s.publicID(id)
		groups[public] = append(groups[public], id)
	}
	return groups
}

// entryOf returns the image that has an ID on some node, or nil if no healthy node has it.
func (s *Service) entryOf(id string) *entry {
	public := s.publicID(id)
	related := []string{id, public}
	for _, record := range s.store.TagsOf(public) {
		for _, image := range record.Images {
			related = append(append(related, image.Digest), image.Copies...)
		}
	}
	for _, known := range related {
		related = append(related, s.catalog.relatives(known)...)
	}
	slices.Sort(related)
	return s.newEntry(public, slices.DeleteFunc(slices.Compact(related), func(other string) bool {
		return !s.catalog.has(other) || s.publicID(other) != public
	}))
}

// entries returns the different images among the candidates, best first.
func (c *Choice) entries() (entries []*entry) {
	for _, image := range c.candidates {
		e := c.service.entryOf(image.held.ID)
		if e != nil && !slices.ContainsFunc(entries, func(other *entry) bool { return other.id == e.id }) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (c *Choice) best() (*entry, error) {
	if entries := c.entries(); len(entries) > 0 {
		return entries[0], nil
	}
	return nil, c.Missing()
}

func (s *Service) newEntry(public string, ids []string) *entry {
	e := &entry{id: public, ids: ids, tags: []string{}, digests: []string{}}
	for _, id := range ids {
		seen := map[*engine.Engine]bool{}
		for _, held := range s.catalog.holdersOf(id) {
			if !seen[held.Engine] && s.isUsable(held) {
				seen[held.Engine], e.copies = true, append(e.copies, held)
			}
		}
	}
	if len(e.copies) == 0 {
		return nil
	}
	originals := s.findTags(e)
	e.Image = slices.MinFunc(e.copies, func(a, b *engine.Image) int {
		return cmp.Or(cmp.Compare(b.Engine.Status().Health, a.Engine.Status().Health),
			compareBool(slices.Contains(originals, b.ID), slices.Contains(originals, a.ID)), originalFirst(a, b))
	})
	e.Image = cmp.Or(heldBy(e.Engine, e.ID), e.Image)
	for _, held := range e.copies {
		for _, digest := range held.Digests {
			// The containerd store makes up a digest for a copy that it loads.
			if slices.Contains(originals, held.ID) || !strings.HasSuffix(digest, held.ID) {
				e.digests = append(e.digests, digest)
			}
		}
	}
	slices.Sort(e.digests)
	e.digests = slices.Compact(e.digests)
	return e
}

// findTags gives an entry its tags, and returns the IDs under which those were written.
func (s *Service) findTags(e *entry) (originals []string) {
	var samples []*engine.Image
	keys, onNodes := append([]string{e.id}, e.ids...), map[string]*engine.Image{}
	for _, id := range e.ids {
		for _, held := range s.catalog.named(id, anyCopy) {
			samples, keys = append(samples, held), append(keys, held.Fingerprint)
		}
	}
	names := map[string]bool{}
	for _, held := range e.copies {
		for _, tag := range held.Tags {
			if names[tag] = true; onNodes[tag] == nil && s.counts(held, tag) {
				onNodes[tag] = held
			}
		}
	}
	for _, key := range keys {
		for _, record := range s.store.TagsOf(key) {
			names[record.Name] = !(name{text: record.Name}).isDigest()
		}
	}
	for tag, isTag := range names {
		if !isTag {
			continue
		}
		record, doubt := s.record(tag)
		i := slices.IndexFunc(record.Images, func(image store.TaggedImage) bool { return s.isListedAs(e, tag, image) })
		switch {
		case i >= 0:
			e.tags, originals = append(e.tags, tag), append(originals, s.recordedAs(tag, record.Images[i]).original)
		case len(record.Images) > 0 && doubt == nil:
			e.outvoted = e.outvoted || !slices.ContainsFunc(s.meantBy(record), func(image identity) bool { return s.catalog.find(image, anyCopy) != nil })
		case onNodes[tag] == nil:
		case slices.ContainsFunc(samples, s.chooseTag(tag).includes):
			e.tags = append(e.tags, tag)
		default:
			e.outvoted = true
		}
	}
	slices.Sort(e.tags)
	if len(originals) == 0 {
		return []string{e.id}
	}
	return originals
}

// isListedAs reports whether an entry is where clients find a recorded image: under its own ID
// or, while no healthy node has the original, under that of a copy.
func (s *Service) isListedAs(e *entry, tag string, recorded store.TaggedImage) bool {
	image := s.recordedAs(tag, recorded)
	if recorded.ID == e.id || slices.Contains(e.ids, image.original) {
		return true
	}
	return len(s.catalog.named(image.original, onHealthyNode)) == 0 &&
		s.catalog.find(image, func(held *engine.Image) bool { return slices.Contains(e.ids, held.ID) }) != nil
}

// publicID returns the one ID under which clients see the image that has an ID on some node.
// Compose recreates containers when it changes, so it must not as copies are made.
func (s *Service) publicID(id string) string {
	if recorded := s.recordedID(id); recorded != "" {
		return recorded
	}
	wholes := slices.DeleteFunc(s.catalog.relatives(id), func(other string) bool { return !s.catalog.covers(other, id) })
	for _, whole := range wholes {
		if recorded := s.recordedID(whole); recorded != "" {
			return recorded
		}
	}
	for _, held := range s.catalog.named(id, anyCopy) {
		for _, key := range []string{id, held.Fingerprint} {
			for _, record := range s.store.TagsOf(key) {
				for _, recorded := range record.Images {
					image := s.recordedAs(record.Name, recorded)
					if s.catalog.is(held, image) && (slices.Contains(image.copies, id) || image.original == id || !s.catalog.has(image.original)) {
						return recorded.ID
					}
				}
			}
		}
	}
	return slices.MinFunc(append(wholes, id), s.catalog.older)
}

// recordedID returns the ID that clients see for an image that was written with the given one.
func (s *Service) recordedID(id string) string {
	for _, record := range s.store.TagsOf(id) {
		for _, image := range record.Images {
			if image.Digest == id || image.ID == id {
				return image.ID
			}
		}
	}
	return ""
}

// originalFirst orders copies by age, so far as engines tell it. The classic store
// dates only what is tagged, so a copy that never had a name would seem the oldest.
func originalFirst(a, b *engine.Image) int {
	neverNamed := func(image *engine.Image) bool {
		return image.Arrived.IsZero() && len(image.Tags)+len(image.Digests) == 0
	}
	return cmp.Or(compareBool(neverNamed(a), neverNamed(b)), a.Arrived.Compare(b.Arrived), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Engine.ID, b.Engine.ID))
}

// PublicIDs returns a function that turns the ID of a container's image on its
// node into the one that clients see. It remembers its answers, and so is for
// one request.
func (s *Service) PublicIDs() func(*engine.Container) string {
	known := map[string]string{}
	return func(c *engine.Container) string {
		if known[c.ImageID] == "" {
			known[c.ImageID] = s.publicID(c.ImageID)
		}
		return known[c.ImageID]
	}
}

// users returns the containers of an image on all nodes, healthy or not.
func (s *Service) users(e *entry) []*engine.Container {
	var users []*engine.Container
	for _, id := range e.ids {
		users = append(users, s.containers.UsingImage(id)...)
	}
	return users
}
