package images

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// catalog indexes the copies of images that the engines hold, on nodes healthy or not. The
// tests that its methods take must not call it.
type catalog struct {
	mu            sync.RWMutex
	byName        map[string]shelf // by tag, digest and ID
	byFingerprint map[string]shelf
	// links has, both ways, the pairs of IDs that a transfer has shown to be one image.
	links map[string][]string
	// indexes has the linked IDs that hold more than their copies. An index can list a stranger
	// beside the image that was copied from it, so it never stands in for that image.
	indexes map[string]bool
	// sources has the IDs that images went by when they were copied.
	sources map[string]bool
	// earliest has the first copy of the IDs that have been asked about.
	earliest map[string]*engine.Image
}

// shelf groups copies by their form, so that a look-up need not visit every node's.
type shelf map[form]copySet

type copySet map[*engine.Image]struct{}

func newCatalog() *catalog {
	return &catalog{
		byName: map[string]shelf{}, byFingerprint: map[string]shelf{},
		links: map[string][]string{}, indexes: map[string]bool{}, sources: map[string]bool{}, earliest: map[string]*engine.Image{},
	}
}

func (c *catalog) replace(was, is []*engine.Image) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, image := range was {
		unshelve(c.byFingerprint, image.Fingerprint, image)
		for _, name := range image.Names() {
			unshelve(c.byName, name, image)
		}
		if c.earliest[image.ID] == image {
			delete(c.earliest, image.ID)
		}
	}
	for _, image := range is {
		shelve(c.byFingerprint, image.Fingerprint, image)
		for _, name := range image.Names() {
			shelve(c.byName, name, image)
		}
		if earliest := c.earliest[image.ID]; earliest != nil && originalFirst(image, earliest) < 0 {
			c.earliest[image.ID] = image
		}
	}
	for _, image := range was {
		if c.byName[image.ID] == nil {
			c.forget(image.ID)
		}
	}
}

func shelve(index map[string]shelf, key string, image *engine.Image) {
	f := formOf(image)
	if index[key] == nil {
		index[key] = shelf{}
	}
	if index[key][f] == nil {
		index[key][f] = copySet{}
	}
	index[key][f][image] = struct{}{}
}

func unshelve(index map[string]shelf, key string, image *engine.Image) {
	f := formOf(image)
	if delete(index[key][f], image); len(index[key][f]) == 0 {
		delete(index[key], f)
	}
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

// forget drops what is known of an ID that no node has any more.
func (c *catalog) forget(id string) {
	for _, other := range c.links[id] {
		if c.links[other] = slices.DeleteFunc(c.links[other], func(linked string) bool { return linked == id }); len(c.links[other]) == 0 {
			delete(c.links, other)
		}
	}
	delete(c.links, id)
	delete(c.indexes, id)
	delete(c.sources, id)
}

// keepID has an image go by an ID, and not by that of the copy which is about to be made.
func (c *catalog) keepID(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName[id] != nil {
		c.sources[id] = true
	}
}

// link notes that a copy has got another ID than its original, which may be an index of several images.
func (c *catalog) link(original, copied string, ofIndex bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if original != copied && c.byName[copied] != nil && !slices.Contains(c.links[original], copied) {
		c.links[original], c.links[copied] = append(c.links[original], copied), append(c.links[copied], original)
		if ofIndex {
			c.indexes[original] = true
		}
	}
}

// standIns returns the IDs that transfers have shown to hold nothing but the image with an ID.
// The caller holds mu.
func (c *catalog) standIns(id string) []string {
	return slices.DeleteFunc(slices.Clone(c.links[id]), func(other string) bool { return c.indexes[other] })
}

// copyIDs returns the IDs that an image is known to have besides its original's, in order.
func (c *catalog) copyIDs(image identity) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(image.copies, c.standIns(image.original)))))
}

// is reports whether a copy is the image that is meant.
func (c *catalog) is(held *engine.Image, image identity) bool {
	// The ID of an image that the containerd store has pulled is its digest, in whichever repository.
	if image.claim != "" && slices.ContainsFunc(held.Digests, func(digest string) bool { return strings.HasSuffix(digest, image.claim) }) {
		return image.isFor(formOf(held))
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return image.checkable() && c.fits(formOf(held), image)
}

func (c *catalog) fits(f form, image identity) bool {
	switch {
	case !image.isFor(f):
		return false
	case f.id == image.original || slices.Contains(image.copies, f.id) || slices.Contains(c.standIns(image.original), f.id):
		return true
	case f.fingerprint != image.fingerprint || image.claim != "":
		return false
	}
	// Two IDs of the classic store are two configurations, however alike an engine describes them.
	for original := range c.byName[image.original] {
		return original.containerd || f.containerd
	}
	return true
}

// shelved yields the copies of an image by their form. The caller holds mu.
func (c *catalog) shelved(image identity) iter.Seq2[form, copySet] {
	shelves := []shelf{c.byName[image.claim]}
	if image.checkable() {
		shelves = []shelf{c.byName[image.original], c.byFingerprint[image.fingerprint]}
		for _, id := range slices.Concat(image.copies, c.links[image.original]) {
			shelves = append(shelves, c.byName[id])
		}
	}
	return func(yield func(form, copySet) bool) {
		var seen []form
		for _, forms := range shelves {
			for f, copies := range forms {
				if slices.Contains(seen, f) || !c.fits(f, image) {
					continue
				}
				if seen = append(seen, f); !yield(f, copies) {
					return
				}
			}
		}
	}
}

// find returns an accepted copy of an image, its original if that will do, or nil.
func (c *catalog) find(image identity, accept func(*engine.Image) bool) *engine.Image {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, copies := range c.shelved(image) {
		if held := copies.first(accept); held != nil {
			return held
		}
	}
	return nil
}

// copiesOf returns every copy of an image.
func (c *catalog) copiesOf(image identity) (all []*engine.Image) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, copies := range c.shelved(image) {
		all = slices.AppendSeq(all, maps.Keys(copies))
	}
	return all
}

// named returns one accepted copy for each form that goes by a name.
func (c *catalog) named(name string, accept func(*engine.Image) bool) (samples []*engine.Image) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name].samples(accept)
}

// withFingerprint returns one copy for each form that has a fingerprint.
func (c *catalog) withFingerprint(fingerprint string) []*engine.Image {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byFingerprint[fingerprint].samples(anyCopy)
}

func (s shelf) samples(accept func(*engine.Image) bool) (samples []*engine.Image) {
	for _, copies := range s {
		if held := copies.first(accept); held != nil {
			samples = append(samples, held)
		}
	}
	return samples
}

func (s copySet) first(accept func(*engine.Image) bool) *engine.Image {
	for image := range s {
		if accept(image) {
			return image
		}
	}
	return nil
}

func anyCopy(*engine.Image) bool { return true }

func onHealthyNode(image *engine.Image) bool { return image.Engine.Healthy() }

// has reports whether any node has an image by a name.
func (c *catalog) has(name string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byName[name] != nil
}

// holdersOf returns every copy that goes by a name.
func (c *catalog) holdersOf(name string) (holders []*engine.Image) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, copies := range c.byName[name] {
		holders = slices.AppendSeq(holders, maps.Keys(copies))
	}
	return holders
}

// relatives returns the other IDs that have an image in common with id, for some platform.
func (c *catalog) relatives(id string) (ids []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	ids = slices.Clone(c.links[id])
	for own := range c.byName[id] {
		for f := range c.shelved(identity{original: id, platform: own.platform, fingerprint: own.fingerprint}) {
			if f.id != id && !slices.Contains(ids, f.id) {
				ids = append(ids, f.id)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// covers reports whether the image with the ID whole has all that the one with the ID part has.
// Within the containerd store that takes equal manifests, which also hold the annotations.
func (c *catalog) covers(whole, part string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	linked := slices.Contains(c.links[whole], part)
	for own := range c.byName[part] {
		image, covered := identity{original: part, platform: own.platform, fingerprint: own.fingerprint}, false
		for f := range c.byName[whole] {
			covered = covered || linked && image.isFor(f) || c.fits(f, image) && (f.containerd != own.containerd || f.manifest == own.manifest)
		}
		if !covered {
			return false
		}
	}
	return true
}

// older orders two IDs, the one that the cluster had first before the other.
func (c *catalog) older(a, b string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, second := c.earliestOf(a), c.earliestOf(b)
	if c.sources[a] != c.sources[b] {
		return compareBool(c.sources[b], c.sources[a])
	} else if first == nil || second == nil {
		return compareBool(first == nil, second == nil)
	}
	return originalFirst(first, second)
}

func (c *catalog) earliestOf(id string) *engine.Image {
	if c.earliest[id] == nil {
		for _, copies := range c.byName[id] {
			for held := range copies {
				if c.earliest[id] == nil || originalFirst(held, c.earliest[id]) < 0 {
					c.earliest[id] = held
				}
			}
		}
	}
	return c.earliest[id]
}

// ids returns the IDs that begin with a prefix.
func (c *catalog) ids(prefix string) (ids []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, forms := range c.byFingerprint {
		for f := range forms {
			if strings.HasPrefix(f.id, prefix) {
				ids = append(ids, f.id)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// names returns every tag, digest and ID.
func (c *catalog) names() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.byName))
}
