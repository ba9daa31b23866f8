package images

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// retainer keeps images that are still needed from being deleted.
//
// It knows which images the requests under way have chosen, so that a removal or a prune can count those as in use.
// It also guards against the engines, which delete an image when it loses its last tag. Before that can happen to a
// needed copy, the copy gets a hidden tag. Clients then see an untagged image, which a prune removes.
type retainer struct {
	catalog *catalog.Catalog
	tagger  *tagger

	mu       sync.Mutex                 // held to add to pinned or removing, so that no image gets into both
	pinned   counters[*catalog.Meaning] // what the requests under way have chosen
	removing counters[string]           // the IDs of the images that are being removed
	builds   counters[*Write]           // the builds under way in the containerd store
}

// pin first takes the images that are being removed out of m.Available. If any are left, it counts m's images as
// needed, and returns a copy of m to pass to unpin later. Otherwise it returns nil.
func (r *retainer) pin(m *catalog.Meaning) *catalog.Meaning {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.Available = slices.DeleteFunc(m.Available, func(c catalog.Candidate) bool { return r.removing.has(c.Held.ID) })
	if len(m.Available) == 0 {
		return nil
	}
	pinned := new(*m)
	r.pinned.add(+1, pinned)
	for _, build := range r.builds.keys() {
		if slices.Contains(build.tags, m.Name) {
			go func() { _ = r.protectFrom(build) }() // if this fails and the image is lost, the request is refused
		}
	}
	return pinned
}

func (r *retainer) unpin(pinned *catalog.Meaning) { r.pinned.add(-1, pinned) }

// anyPinned reports whether a request under way needs one of the copies' images.
func (r *retainer) anyPinned(copies []*view.Image) bool {
	needsOne := func(m *catalog.Meaning) bool { return slices.ContainsFunc(copies, m.Includes) }
	return slices.ContainsFunc(r.pinned.keys(), needsOne)
}

// isPinned reports whether a request under way needs a copy, for any of its platforms.
func (r *retainer) isPinned(held *view.Image) bool {
	return r.anyPinned(catalog.AllHeldBy(held.Engine, held.ID))
}

// beginRemoval reports whether a request under way needs an image. If none does, no new request can choose the
// image until end is called. The caller holds the image's lock.
func (r *retainer) beginRemoval(e *catalog.Entry) (pinned bool, end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.anyPinned(e.Forms) {
		return true, func() {}
	}
	r.removing.add(+1, e.IDs...)
	return false, func() { r.removing.add(-1, e.IDs...) }
}

// beginBuild protects the needed images from a build in the containerd store, where BuildKit deletes the image that
// it takes a tag from. Images that requests choose later are protected too, until endBuild is called.
func (r *retainer) beginBuild(build *Write) error {
	r.builds.add(+1, build) // first, so that a concurrent pin either finds the build or is found by protectFrom
	return r.protectFrom(build)
}

func (r *retainer) endBuild(build *Write) { r.builds.add(-1, build) }

// protectFrom gives hidden tags to the images that a build is about to replace, if requests need them or if other
// tags mean them.
func (r *retainer) protectFrom(build *Write) error {
	for _, tag := range build.tags {
		held := catalog.HeldBy(build.engine, tag)
		if held == nil || !r.hasTagElsewhere(held, build.tags) && !r.isPinned(held) {
			continue
		}
		// The image is not found if another build has just replaced it, which leaves nothing to protect.
		if err := r.addHiddenTag(context.Background(), held); err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("keep the present %s on node %s, which is still needed and which the build would delete: %w",
				tag, build.engine.Name(), err)
		}
	}
	return nil
}

// hasTagElsewhere reports whether a copy is the original of a recorded tag that it does not have on its node.
func (r *retainer) hasTagElsewhere(held *view.Image, except []string) bool {
	for name := range r.catalog.Records.Containing(held.ID) {
		if !catalog.IsDigest(name) && !slices.Contains(except, name) && !slices.Contains(held.Tags, name) &&
			r.catalog.Records.IsOriginal(held, name) {
			return true
		}
	}
	return false
}

// preserve makes sure that a copy survives the loss of a name, if its image has tags in the cluster or if wanted is
// set. It gives the copy one of those tags if it can, and otherwise a hidden tag.
func (r *retainer) preserve(ctx context.Context, held *view.Image, wanted bool) error {
	image := r.catalog.EntryOf(held.ID)
	if image == nil {
		return nil
	}
	for _, tag := range image.Tags {
		own := catalog.HeldBy(held.Engine, tag)
		if own != nil && own.ID != held.ID && slices.Contains(image.IDs, own.ID) && !r.catalog.Records.IsOriginal(held, tag) {
			continue // the node has another build of the same image under that tag
		}
		if tagged, err := r.tagger.correct(ctx, held, tag, ifStale); tagged || err != nil {
			return err
		}
		wanted = true
	}
	if !wanted {
		return nil
	}
	return r.addHiddenTag(ctx, held)
}

// errBeingWritten marks a stale tag that cannot be removed now, because a write on its node may be moving it.
var errBeingWritten = errors.New("the tag is busy")

// removeStaleTag removes a tag from e if it is stale there. The engine may delete the image along with the tag only
// if the tag was removed, not moved, and nothing else needs the image.
func (r *retainer) removeStaleTag(ctx context.Context, e *view.Engine, tag string) error {
	records := r.catalog.Records
	if held := catalog.HeldBy(e, tag); held != nil && records.IsStale(e, tag) {
		if err := r.preserve(ctx, held, records.Exists(tag) || r.isPinned(held)); err != nil {
			return err
		}
	}
	defer r.tagger.lock(e, tag)()
	switch {
	case !records.IsStale(e, tag):
		return nil
	case r.tagger.mayBeWriting(e, tag):
		return fault.Also(errTagBusy(tag), errBeingWritten)
	}
	return deleteOn(ctx, e, tag, url.Values{"force": {"1"}})
}

func hiddenTag(held *view.Image) string {
	return view.KeptRepository + ":" + strings.TrimPrefix(held.ID, catalog.IDPrefix)
}

func (r *retainer) addHiddenTag(ctx context.Context, held *view.Image) error {
	defer r.tagger.lock(held.Engine, hiddenTag(held))() // removeHiddenTags may be removing this very tag
	if held = catalog.HeldBy(held.Engine, held.ID); held == nil || held.Kept {
		return nil
	}
	return tagOn(ctx, held, hiddenTag(held))
}

// removeHiddenTags takes the hidden tags from those of e's images that now have a current tag of their own.
func (r *retainer) removeHiddenTags(ctx context.Context, e *view.Engine) {
	for _, held := range e.Mirror.Images() {
		if !held.Kept {
			continue
		}
		unlock := r.tagger.lock(e, hiddenTag(held))
		lasting := func(tag string) bool { return !r.tagger.mayBeWriting(e, tag) && r.catalog.Records.IsCurrent(held, tag) }
		if now := catalog.HeldBy(e, held.ID); now != nil && slices.ContainsFunc(now.Tags, lasting) {
			_ = deleteOn(ctx, e, hiddenTag(held), nil) // the next sweep tries again
		}
		unlock()
	}
}
