// Package catalog knows what each name of an image means in the cluster, and which nodes have that image.
// It reads the engines' mirrors and the store, and never calls an engine.
//
// It has three layers:
//
//   - [Index] holds the copies of images that the nodes have, and decides which of them are the same image.
//   - [Records] holds what managers have written to the store about each name.
//   - [Catalog] combines the two. It resolves a reference to a [Meaning], and presents each image as an [Entry].
//
// A tag that was written through a manager is recorded, and from then on means the recorded image whatever an
// engine says. A tag without a record means what the nodes have under it, provided that they agree.
package catalog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Catalog resolves references to images. It is safe for concurrent use.
type Catalog struct {
	Index   *Index
	Records *Records

	engines *view.Roster
	store   *store.Store
}

// New returns a catalog with an empty index, which the caller fills through [Index.Replace].
func New(engines *view.Roster, store *store.Store) *Catalog {
	index := newIndex()
	records := &Records{index: index, engines: engines, store: store, started: time.Now()}
	return &Catalog{Index: index, Records: records, engines: engines, store: store}
}

// Resolve looks up a tag, a digest, an ID or the beginning of an ID. It is not an error if no node has the image.
func (c *Catalog) Resolve(text string) (*Meaning, error) {
	ref, err := ParseRef(text)
	if err != nil {
		return nil, err
	}
	m := c.ResolveRef(ref)
	if m.Unknown() && partialID.MatchString(text) {
		return cmp.Or(c.resolveID(withAlgorithm(text)), m), nil
	}
	return m, nil
}

// ResolveAndLock is Resolve for a caller that is about to change something. Until unlock is called, it holds the
// locks of the reference, of its images, of their tags and of any further names given.
func (c *Catalog) ResolveAndLock(
	ctx context.Context, text string, further ...string,
) (m *Meaning, unlock func(), err error) {
	// The meaning can change while we wait for the locks, so resolve again until no more are needed.
	var locked []string
	for unlock = func() {}; ; {
		if m, err = c.Resolve(text); err != nil {
			unlock()
			return nil, nil, err
		}
		needed := append([]string{m.Name}, further...)
		for _, e := range m.Entries() {
			needed = slices.Concat(needed, e.IDs, e.Tags)
		}
		if !slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(locked, name) }) {
			return m, unlock, nil
		}
		unlock()
		locked = append(locked, needed...)
		if unlock, err = c.Records.Locks.Take(ctx, locked...); err != nil {
			return nil, nil, err
		}
	}
}

// ResolveTag looks up a tag that is already in its short form, as engines and records have it.
func (c *Catalog) ResolveTag(tag string) *Meaning { return c.ResolveRef(Ref{Name: tag, IsTag: true}) }

// ResolveRef looks up a parsed reference.
func (c *Catalog) ResolveRef(ref Ref) *Meaning {
	record, err := c.Records.Get(ref.Name)
	m := Meaning{catalog: c, Ref: ref, Recorded: len(record.Images) > 0, Refusal: err}
	switch {
	case err != nil:
	case m.Recorded:
		m.Images = c.Records.imagesOf(record)
	default:
		named := c.namedOnEngines(ref.Name, record.LeftOn)
		m.Images = c.newestOf(ref.Name, named)
		m.Disputed = ref.IsTag && slices.ContainsFunc(named, func(held *view.Image) bool { return !m.Includes(held) })
	}
	return m.Located()
}

// namedOnEngines returns one copy of each image that has a name on some node, other than the nodes from which the
// name was removed. Unhealthy nodes count too, or else a name's meaning would change with their health.
func (c *Catalog) namedOnEngines(name string, removedFrom []string) []*view.Image {
	return c.Index.named(name, func(held *view.Image) bool { return !slices.Contains(removedFrom, held.Engine.ID) })
}

// newestOf returns what a name without a record means: for each platform, the newest image that has the name.
// A digest means all of its images, since nothing shows which node is right about it.
func (c *Catalog) newestOf(name string, named []*view.Image) (images []Identity) {
	slices.SortFunc(named, func(a, b *view.Image) int {
		// The containerd store goes first, since it holds all that the classic store does, and more.
		order := cmp.Or(b.Created.Compare(a.Created), compareBool(b.Containerd, a.Containerd))
		if order == 0 && a.ID != b.ID {
			return c.Index.compareAge(b.ID, a.ID)
		}
		return cmp.Or(order, cmp.Compare(a.Platform.String(), b.Platform.String()), cmp.Compare(a.Fingerprint, b.Fingerprint))
	})
	for _, held := range named {
		image := identityOf(held)
		image.unrecorded = true
		if IsDigest(name) {
			image.RequiredDigest = name
		} else if slices.ContainsFunc(images, func(newer Identity) bool { return newer.Platform == held.Platform }) {
			continue
		}
		images = append(images, image)
	}
	return images
}

// resolveID finds an image by any ID that a client may have been shown, even if the nodes that knew it by that ID
// are gone. As on an engine, a prefix of several IDs finds nothing: it may be a name such as "db" that has yet to
// be pulled.
func (c *Catalog) resolveID(prefix string) *Meaning {
	byID := map[string][]Identity{}
	for _, id := range c.Index.ids(prefix) {
		byID[id] = c.newestOf(id, c.namedOnEngines(id, c.store.Tags.Get(id).LeftOn))
	}
	for _, record := range c.store.Tags.All() {
		for _, image := range record.Images {
			for _, id := range []string{image.ID, image.Digest} {
				if strings.HasPrefix(id, prefix) {
					byID[id] = append(byID[id], c.Records.identity(record.Name, image))
				}
			}
		}
	}
	for id, images := range byID {
		if m := (Meaning{catalog: c, Ref: Ref{Name: id}, Images: images}).Located(); len(byID) == 1 && !m.Unknown() {
			return m
		}
	}
	return nil
}

// Tags returns, in order, the tags that are recorded or that any node has, healthy or not.
func (c *Catalog) Tags() []string {
	names := c.Index.names()
	for _, record := range c.store.Tags.All() {
		if len(record.Images) > 0 {
			names = append(names, record.Name)
		}
	}
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return IsDigest(name) || IsID(name) })
}

// MayHold returns the nodes that had an image when they were last read. If there are none, it returns the nodes
// that this manager has not read yet.
func (c *Catalog) MayHold(image Identity) []*view.Engine {
	if copies := slices.DeleteFunc(c.Index.CopiesOf(image), c.Records.IsRemoved); len(copies) > 0 {
		return NodesOf(copies)
	}
	return c.engines.Unread(c.store)
}

// isUsable reports whether a copy is on a healthy node, and is not about to be removed from it.
func (c *Catalog) isUsable(held *view.Image) bool {
	return held.Engine.Healthy() && !c.Records.IsRemoved(held)
}

// sortedSet sorts names in place, and returns them without repeats.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// Rank reads conditions as the digits of a binary number, so that each outweighs all those after it.
func Rank(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if n *= 2; holds {
			n++
		}
	}
	return n
}

// compareBool orders false before true.
func compareBool(a, b bool) int { return Rank(a) - Rank(b) }
