package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Entry is one image as clients see it, however many nodes have a copy.
type Entry struct {
	// ID is the one that clients see. IDs are all that the image has on nodes, healthy or not.
	ID  string
	IDs []string
	// Copies has the copies on healthy nodes, one for each node and ID.
	Copies []*view.Image
	// Forms has one copy for each platform of each of the IDs, whether or not its node is healthy.
	Forms []*view.Image
	// Sample is the copy whose description clients get.
	Sample        *view.Image
	Tags, Digests []string
	// Shadowed is set if a node has a tag on the image that means another image in the cluster, and the image may
	// still be wanted: either nobody has moved that tag through a manager, or no node has the image it was moved to.
	Shadowed bool
}

// Count returns the number of different images.
func (c *Catalog) Count() int { return len(c.idsByPublicID()) }

// Entries returns the images that healthy nodes have, newest first.
func (c *Catalog) Entries() (entries []*Entry) {
	for id, ids := range c.idsByPublicID() {
		if e := c.newEntry(id, ids); e != nil {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(b.Sample.Created.Compare(a.Sample.Created), cmp.Compare(a.ID, b.ID))
	})
	return entries
}

func (c *Catalog) idsByPublicID() map[string][]string {
	groups := map[string][]string{}
	for _, id := range c.Index.ids("") {
		public := c.PublicID(id)
		groups[public] = append(groups[public], id)
	}
	return groups
}

// EntryOf returns the image that has an ID on some node, or nil if no healthy node has it.
func (c *Catalog) EntryOf(id string) *Entry {
	public := c.PublicID(id)
	related := []string{id, public}
	for _, image := range c.Records.Containing(public) {
		related = append(append(related, image.Digest), image.Copies...)
	}
	for _, known := range related {
		related = append(related, c.Index.relatives(known)...)
	}
	return c.newEntry(public, slices.DeleteFunc(sortedSet(related), func(other string) bool {
		return !c.Index.has(other) || c.PublicID(other) != public
	}))
}

// newEntry returns the entry for the image with the given IDs, or nil if it has no usable copy.
func (c *Catalog) newEntry(public string, ids []string) *Entry {
	e := &Entry{ID: public, IDs: ids, Tags: []string{}, Digests: []string{}}
	for _, id := range ids {
		e.Forms = append(e.Forms, c.Index.Samples(id)...)
		seen := map[*view.Engine]bool{}
		for _, held := range c.Index.HoldersOf(id) {
			if !seen[held.Engine] && c.isUsable(held) {
				seen[held.Engine], e.Copies = true, append(e.Copies, held)
			}
		}
	}
	if len(e.Copies) == 0 {
		return nil
	}
	originals := c.addTags(e)
	isOriginal := func(held *view.Image) bool { return slices.Contains(originals, held.ID) }
	best := slices.MinFunc(e.Copies, func(a, b *view.Image) int {
		return cmp.Or(healthiestFirst(a, b), compareBool(isOriginal(b), isOriginal(a)), oldestFirst(a, b))
	})
	e.Sample = cmp.Or(HeldBy(best.Engine, best.ID), best) // for the node's default platform
	for _, held := range e.Copies {
		for _, digest := range held.Digests {
			// The containerd store makes up a digest for a copy that it loads, which no registry knows.
			if isOriginal(held) || !strings.HasSuffix(digest, held.ID) {
				e.Digests = append(e.Digests, digest)
			}
		}
	}
	e.Digests = sortedSet(e.Digests)
	return e
}

// addTags sets an entry's Tags and Shadowed, and returns the IDs under which those tags were written.
func (c *Catalog) addTags(e *Entry) (originals []string) {
	keys := append([]string{e.ID}, e.IDs...)
	for _, held := range e.Forms {
		keys = append(keys, held.Fingerprint)
	}
	// This has each tag that may mean the image, and whether it is current on any of the copies.
	possible := map[string]bool{}
	for _, key := range keys {
		for name := range c.Records.Containing(key) {
			if !IsDigest(name) {
				possible[name] = false
			}
		}
	}
	for _, held := range e.Copies {
		for _, tag := range held.Tags {
			possible[tag] = possible[tag] || c.Records.IsCurrent(held, tag)
		}
	}
	exists := func(image Identity) bool { return c.Index.find(image, anyCopy) != nil }
	for tag, current := range possible {
		record, err := c.Records.Get(tag)
		i := slices.IndexFunc(record.Images, func(image store.TaggedImage) bool { return c.isListedAs(e, tag, image) })
		switch {
		case i >= 0:
			e.Tags, originals = append(e.Tags, tag), append(originals, c.Records.originalOf(tag, record.Images[i]))
		case len(record.Images) > 0 && err == nil:
			e.Shadowed = e.Shadowed || !slices.ContainsFunc(c.Records.imagesOf(record), exists)
		case !current:
		case slices.ContainsFunc(e.Forms, c.ResolveTag(tag).Includes):
			e.Tags = append(e.Tags, tag)
		default:
			e.Shadowed = true
		}
	}
	slices.Sort(e.Tags)
	if len(originals) == 0 {
		return []string{e.ID}
	}
	return originals
}

// isListedAs reports whether clients find a recorded image as the given entry. They find it under its own ID, or
// under that of a copy while no healthy node has the original.
func (c *Catalog) isListedAs(e *Entry, tag string, recorded store.TaggedImage) bool {
	image := c.Records.identity(tag, recorded)
	if recorded.ID == e.ID || slices.Contains(e.IDs, image.Original) {
		return true
	}
	return len(c.Index.named(image.Original, func(held *view.Image) bool { return held.Engine.Healthy() })) == 0 &&
		c.Index.find(image, func(held *view.Image) bool { return slices.Contains(e.IDs, held.ID) }) != nil
}

// WithoutImage returns the records that take an image's tags from it. A tag that also means another image, as for
// another platform, goes on meaning that one.
func (c *Catalog) WithoutImage(e *Entry) (records []store.Tag) {
	for _, tag := range e.Tags {
		record, _ := c.Records.Get(tag) // an unconfirmed record is removed like any other
		record.Images = slices.DeleteFunc(slices.Clone(record.Images), func(image store.TaggedImage) bool {
			return c.isListedAs(e, tag, image)
		})
		if m := c.ResolveTag(tag); len(record.Images) == 0 && (m.Recorded || len(m.Entries()) <= 1) {
			record = c.Records.Removed(tag)
		}
		records = append(records, record)
	}
	return records
}

// PublicID returns the one ID under which clients see the image that has the given ID on some node. It must not
// change when the image is copied, because Compose recreates the containers of an image whose ID has changed.
func (c *Catalog) PublicID(id string) string {
	if recorded := c.Records.publicID(id); recorded != "" {
		return recorded
	}
	wholes := slices.DeleteFunc(c.Index.relatives(id), func(other string) bool { return !c.Index.covers(other, id) })
	for _, whole := range wholes {
		if recorded := c.Records.publicID(whole); recorded != "" {
			return recorded
		}
	}
	for _, held := range c.Index.Samples(id) {
		for _, key := range []string{id, held.Fingerprint} {
			for name, recorded := range c.Records.Containing(key) {
				image := c.Records.identity(name, recorded)
				listed := image.Original == id || slices.Contains(image.Copies, id)
				if c.Index.Is(held, image) && (listed || !c.Index.has(image.Original)) {
					return recorded.ID
				}
			}
		}
	}
	return slices.MinFunc(append(wholes, id), c.Index.compareAge)
}

// PublicIDs returns a function that gives the PublicID of a container's image. The function caches its answers, so
// it should serve only one request.
func (c *Catalog) PublicIDs() func(*view.Container) string {
	known := map[string]string{}
	return func(container *view.Container) string {
		if known[container.ImageID] == "" {
			known[container.ImageID] = c.PublicID(container.ImageID)
		}
		return known[container.ImageID]
	}
}
