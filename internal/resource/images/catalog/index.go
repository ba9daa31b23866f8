package catalog

import (
	"cmp"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/shoal-cluster/shoal/internal/view"
)

// Index holds the copies of images that the nodes have, whether or not the nodes are healthy. It is safe for
// concurrent use. The accept functions that its methods take run under its lock, and so must not call it.
type Index struct {
	mu            sync.RWMutex
	byName        table // by tag, digest and ID
	byFingerprint table
	// links has the pairs of IDs that a transfer has shown to be one image. Each pair is there in both directions.
	links map[string][]string
	// multiImage has the linked IDs that are OCI indexes of several images. Such an index may list unrelated
	// images beside the one that was copied from it, so it never counts as a copy of that one.
	multiImage map[string]bool
	// sources has the IDs that clients saw for images at the time when those were copied.
	sources map[string]bool
	// earliest caches the oldest copy of each ID that compareAge has been asked about.
	earliest map[string]*view.Image
}

// A table groups the copies under each key by their form, so that a lookup need not visit every node's copy.
type (
	table   map[string]byForm
	byForm  map[form]copySet
	copySet map[*view.Image]struct{}
)

func (t table) add(key string, held *view.Image) {
	f := formOf(held)
	if t[key] == nil {
		t[key] = byForm{}
	}
	if t[key][f] == nil {
		t[key][f] = copySet{}
	}
	t[key][f][held] = struct{}{}
}

func (t table) remove(key string, held *view.Image) {
	f := formOf(held)
	if delete(t[key][f], held); len(t[key][f]) == 0 {
		delete(t[key], f)
	}
	if len(t[key]) == 0 {
		delete(t, key)
	}
}

// all returns every copy.
func (b byForm) all() (all []*view.Image) {
	for _, copies := range b {
		all = slices.AppendSeq(all, maps.Keys(copies))
	}
	return all
}

func (s copySet) first(accept func(*view.Image) bool) *view.Image {
	for held := range s {
		if accept(held) {
			return held
		}
	}
	return nil
}

func anyCopy(*view.Image) bool { return true }

func newIndex() *Index {
	return &Index{
		byName: table{}, byFingerprint: table{}, earliest: map[string]*view.Image{},
		links: map[string][]string{}, multiImage: map[string]bool{}, sources: map[string]bool{},
	}
}

// Replace swaps one reading of an engine's images for the next.
func (x *Index) Replace(was, is []*view.Image) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, held := range was {
		x.byFingerprint.remove(held.Fingerprint, held)
		for _, name := range held.Names() {
			x.byName.remove(name, held)
		}
		if x.earliest[held.ID] == held {
			delete(x.earliest, held.ID)
		}
	}
	for _, held := range is {
		x.byFingerprint.add(held.Fingerprint, held)
		for _, name := range held.Names() {
			x.byName.add(name, held)
		}
		if earliest := x.earliest[held.ID]; earliest != nil && oldestFirst(held, earliest) < 0 {
			x.earliest[held.ID] = held
		}
	}
	for _, held := range was {
		if x.byName[held.ID] == nil {
			x.forget(held.ID)
		}
	}
}

// forget drops what is known about an ID that no node has any more. The caller holds mu.
func (x *Index) forget(id string) {
	for _, other := range x.links[id] {
		x.links[other] = slices.DeleteFunc(x.links[other], func(linked string) bool { return linked == id })
		if len(x.links[other]) == 0 {
			delete(x.links, other)
		}
	}
	delete(x.links, id)
	delete(x.multiImage, id)
	delete(x.sources, id)
}

// MarkSource notes that the image with an ID is about to be copied, so that clients go on seeing this ID and not
// the one that the copy gets.
func (x *Index) MarkSource(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byName[id] != nil {
		x.sources[id] = true
	}
}

// Link notes that a verified copy has got a different ID from its original. If multiImage is set, the original is
// an OCI index of several images.
func (x *Index) Link(original, copied string, multiImage bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if original != copied && x.byName[copied] != nil && !slices.Contains(x.links[original], copied) {
		x.links[original], x.links[copied] = append(x.links[original], copied), append(x.links[copied], original)
		if multiImage {
			x.multiImage[original] = true
		}
	}
}

// equivalents returns the IDs that transfers have shown to hold the image with an ID, and nothing else.
// The caller holds mu.
func (x *Index) equivalents(id string) []string {
	return slices.DeleteFunc(slices.Clone(x.links[id]), func(other string) bool { return x.multiImage[other] })
}

// CopyIDs returns, in order, the IDs that an image is known to have besides its original's.
func (x *Index) CopyIDs(image Identity) []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return sortedSet(slices.Concat(image.Copies, x.equivalents(image.Original)))
}

// Is reports whether held is a copy of an image.
func (x *Index) Is(held *view.Image, image Identity) bool {
	// Only the end is compared, because the required digest may be an ID: in the containerd store, the ID of a
	// pulled image is its digest in whichever repository it came from.
	isRequired := func(digest string) bool { return strings.HasSuffix(digest, image.RequiredDigest) }
	if image.RequiredDigest != "" && slices.ContainsFunc(held.Digests, isRequired) {
		return image.SamePlatform(held)
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	return image.Verifiable() && x.matches(formOf(held), image)
}

func (x *Index) isAny(held *view.Image, images []Identity) bool {
	return slices.ContainsFunc(images, func(image Identity) bool { return x.Is(held, image) })
}

// matches reports whether the copies of a form are copies of an image. The caller holds mu.
func (x *Index) matches(f form, image Identity) bool {
	switch {
	case !image.isFor(f):
		return false
	case f.id == image.Original, slices.Contains(image.Copies, f.id), slices.Contains(x.equivalents(image.Original), f.id):
		return true
	case f.fingerprint != image.Fingerprint || image.RequiredDigest != "":
		return false
	}
	// Two IDs in the classic store are two different configurations, even if engines describe them alike.
	for original := range x.byName[image.Original] {
		return original.containerd || f.containerd
	}
	return true
}

// matching yields the copies of an image by their form, the original's first. The caller holds mu.
func (x *Index) matching(image Identity) iter.Seq2[form, copySet] {
	groups := []byForm{x.byName[image.RequiredDigest]}
	if image.Verifiable() {
		groups = []byForm{x.byName[image.Original], x.byFingerprint[image.Fingerprint]}
		for _, id := range slices.Concat(image.Copies, x.links[image.Original]) {
			groups = append(groups, x.byName[id])
		}
	}
	return func(yield func(form, copySet) bool) {
		var seen []form
		for _, group := range groups {
			for f, copies := range group {
				if slices.Contains(seen, f) || !x.matches(f, image) {
					continue
				}
				if seen = append(seen, f); !yield(f, copies) {
					return
				}
			}
		}
	}
}

// find returns an accepted copy of an image, or nil. It prefers the original.
func (x *Index) find(image Identity, accept func(*view.Image) bool) *view.Image {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, copies := range x.matching(image) {
		if held := copies.first(accept); held != nil {
			return held
		}
	}
	return nil
}

// CopiesOf returns every copy of an image.
func (x *Index) CopiesOf(image Identity) []*view.Image {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return byForm(maps.Collect(x.matching(image))).all()
}

// CopyOn returns e's copy of an image, or nil. It prefers the original.
func (x *Index) CopyOn(e *view.Engine, image Identity) (found *view.Image) {
	for _, held := range e.Mirror.Images() {
		if (found == nil || held.ID == image.Original) && x.Is(held, image) {
			found = held
		}
	}
	return found
}

// SourcesOf returns the copies of an image on healthy nodes, the best to copy from first. Equally good ones are in
// random order, which spreads the load.
func (x *Index) SourcesOf(image Identity) []*view.Image {
	sources := slices.DeleteFunc(x.CopiesOf(image), func(held *view.Image) bool { return !held.Engine.Healthy() })
	rand.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	slices.SortStableFunc(sources, func(a, b *view.Image) int {
		return cmp.Or(compareBool(a.Partial, b.Partial), healthiestFirst(a, b),
			compareBool(b.ID == image.Original, a.ID == image.Original))
	})
	return sources
}

// Samples returns one copy for each form that has a name.
func (x *Index) Samples(name string) []*view.Image { return x.named(name, anyCopy) }

// named returns one accepted copy for each form that has a name.
func (x *Index) named(name string, accept func(*view.Image) bool) []*view.Image {
	return x.samples(x.byName, name, accept)
}

// samples returns one accepted copy for each form under a key, in one of the index's tables.
func (x *Index) samples(t table, key string, accept func(*view.Image) bool) (samples []*view.Image) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, copies := range t[key] {
		if held := copies.first(accept); held != nil {
			samples = append(samples, held)
		}
	}
	return samples
}

// has reports whether any node has an image under a name.
func (x *Index) has(name string) bool { return len(x.Samples(name)) > 0 }

// HoldersOf returns every copy that has a name.
func (x *Index) HoldersOf(name string) []*view.Image {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byName[name].all()
}

// relatives returns the other IDs that have the same image as id for at least one platform.
func (x *Index) relatives(id string) []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	ids := slices.Clone(x.links[id])
	for own := range x.byName[id] {
		for f := range x.matching(own.identity()) {
			if f.id != id {
				ids = append(ids, f.id)
			}
		}
	}
	return sortedSet(ids)
}

// covers reports whether the ID whole holds every platform that the ID part holds. If both are in the containerd
// store, their manifests must be equal too, because a manifest also carries annotations.
func (x *Index) covers(whole, part string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	linked := slices.Contains(x.links[whole], part)
	for own := range x.byName[part] {
		image, covered := own.identity(), false
		for f := range x.byName[whole] {
			covered = covered || linked && image.isFor(f) ||
				x.matches(f, image) && (f.containerd != own.containerd || f.manifest == own.manifest)
		}
		if !covered {
			return false
		}
	}
	return true
}

// compareAge orders two IDs so that the one which the cluster had first comes first.
func (x *Index) compareAge(a, b string) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	first, second := x.earliestOf(a), x.earliestOf(b)
	switch {
	case x.sources[a] != x.sources[b]:
		return compareBool(x.sources[b], x.sources[a])
	case first == nil || second == nil:
		return compareBool(first == nil, second == nil)
	}
	return oldestFirst(first, second)
}

// earliestOf returns the oldest copy with an ID, or nil. The caller holds mu for writing.
func (x *Index) earliestOf(id string) *view.Image {
	if x.earliest[id] == nil && x.byName[id] != nil {
		x.earliest[id] = slices.MinFunc(x.byName[id].all(), oldestFirst)
	}
	return x.earliest[id]
}

// ids returns, in order, the IDs that begin with a prefix.
func (x *Index) ids(prefix string) (ids []string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, forms := range x.byFingerprint {
		for f := range forms {
			if strings.HasPrefix(f.id, prefix) {
				ids = append(ids, f.id)
			}
		}
	}
	return sortedSet(ids)
}

// names returns every tag, digest and ID.
func (x *Index) names() []string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.byName))
}

// oldestFirst orders copies by when their engines got them. The classic store records that time only when it tags
// an image, so a copy that never had a name is put last: it would otherwise seem to be the oldest.
func oldestFirst(a, b *view.Image) int {
	neverNamed := func(held *view.Image) bool { return held.Arrived.IsZero() && len(held.Tags)+len(held.Digests) == 0 }
	return cmp.Or(compareBool(neverNamed(a), neverNamed(b)), a.Arrived.Compare(b.Arrived),
		cmp.Compare(a.ID, b.ID), cmp.Compare(a.Engine.ID, b.Engine.ID))
}

func healthiestFirst(a, b *view.Image) int {
	return cmp.Compare(b.Engine.Status().Health, a.Engine.Status().Health)
}
