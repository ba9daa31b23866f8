package images

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	anyTag         = ""
	blindWritePoll = 50 * time.Millisecond
)

type nodeTag struct{ nodeID, tag string }

// Origin says where a written image came from.
type Origin bool

// An image that is Local exists in no registry under its tag, so far as is known.
const (
	Local    Origin = false
	Registry Origin = true
)

// Write is a client's operation that moves tags on one node. Until it ends they
// are ahead of the store there, and must not be corrected.
type Write struct {
	service *Service
	engine  *engine.Engine
	tags    []string
}

// BeginWrite announces that a build on e is about to move the tags among refs. It fails if the
// build could take the last copy of an image that is still wanted.
func (s *Service) BeginWrite(e *engine.Engine, refs ...string) (*Write, error) {
	w := s.beginWrite(e, refs...)
	if e.Status().ContainerdStore {
		s.mu.Lock()
		s.builds[w] = true
		s.mu.Unlock()
		if err := s.shield(w); err != nil {
			w.End()
			return nil, err
		}
	}
	return w, nil
}

// beginWrite is BeginWrite for any other operation that moves tags.
func (s *Service) beginWrite(e *engine.Engine, refs ...string) *Write {
	w := &Write{service: s, engine: e, tags: tagsAmong(refs)}
	w.count(+1)
	for _, tag := range w.tags {
		s.lockTag(e, tag)() // waits for a correction that is under way
	}
	return w
}

// beginBlindWrite is beginWrite for an operation that tells its tags only afterwards.
func (s *Service) beginBlindWrite(e *engine.Engine) *Write {
	w := &Write{service: s, engine: e, tags: []string{anyTag}}
	w.count(+1)
	// The corrections that are under way end by their own deadlines.
	pace.Until(context.Background(), blindWritePoll, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.corrections[e.ID] == 0
	})
	return w
}

// awaitBlindWrites returns once e's tags can be corrected.
func (s *Service) awaitBlindWrites(ctx context.Context, e *engine.Engine) error {
	if !pace.Until(ctx, blindWritePoll, func() bool { return !s.isWriting(e, anyTag) }) {
		return context.Cause(ctx)
	}
	return nil
}

// End must be called once the operation is over, whatever its outcome.
func (w *Write) End() {
	w.count(-1)
	w.service.mu.Lock()
	defer w.service.mu.Unlock()
	delete(w.service.builds, w)
}

func (w *Write) count(change int) {
	for _, tag := range w.tags {
		count(w.service, w.service.writes, nodeTag{w.engine.ID, tag}, change)
	}
}

// count changes one of the service's counters, and keeps none that is zero.
func count[Key comparable](s *Service, counters map[Key]int, key Key, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if counters[key] += change; counters[key] == 0 {
		delete(counters, key)
	}
}

// beingWritten reports whether a tag may be ahead of the store on e.
func (s *Service) beingWritten(e *engine.Engine, tag string) bool {
	return s.isWriting(e, tag) || s.isWriting(e, anyTag)
}

func (s *Service) isWriting(e *engine.Engine, tag string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes[nodeTag{e.ID, tag}] > 0
}

// Record makes the tags among refs mean, on every node, what they now mean on
// the written one. It must return before the client hears of success.
func (w *Write) Record(ctx context.Context, origin Origin, refs ...string) error {
	return w.record(ctx, origin, tagsAmong(refs), nil)
}

// record is Record for tags that may have been pulled, and so have a registry's digest.
func (w *Write) record(ctx context.Context, origin Origin, tags []string, digests map[string]string) error {
	ctx = context.WithoutCancel(ctx) // the engine has done it, whether or not the client waits
	end, err := w.service.turns.Take(ctx, tags...)
	if err != nil {
		return err
	}
	defer end()
	if err := w.engine.RefreshImages(ctx); err != nil {
		return w.unrecorded(err)
	}
	for _, tag := range tags {
		written := platformsHeld(w.engine, tag)
		if len(written) == 0 {
			// Left unrecorded, a tag that is there would be corrected back to its old image.
			if _, err := w.engine.InspectImage(ctx, tag); errdefs.IsNotFound(err) {
				continue
			}
			return fault.Unavailable("node %s cannot describe the new %s, so the tag has not moved: try again", w.engine.Name(), tag)
		}
		if err := w.service.put(ctx, w.service.recordOf(tag, written, origin, digests[tag])); err != nil {
			return w.unrecorded(err)
		}
	}
	return nil
}

func (w *Write) unrecorded(err error) error {
	return fmt.Errorf("the image is on node %s, and its tags may or may not have moved: %w", w.engine.Name(), err)
}

// recordOf returns the record of a name that has just been written on a node. As on one engine,
// that replaces the image for every platform. Only the other platforms of the very same release
// stay: those under the same index, or pulled under the same digest.
func (s *Service) recordOf(name string, written []*engine.Image, origin Origin, digest string) store.Tag {
	was, _ := s.record(name) // one in doubt is replaced like any other
	record, publicID := store.Tag{Name: name}, s.idForWritten(written)
	for _, held := range written {
		image := identityOf(held)
		image.inRegistry = bool(origin)
		for _, earlier := range s.meantBy(was) {
			if earlier.original == held.ID {
				image.inRegistry, image.copies = image.inRegistry || earlier.inRegistry, earlier.copies
			}
		}
		record.Images = append(record.Images, s.tagged(image, publicID))
	}
	for _, earlier := range was.Images {
		image := s.recordedAs(name, earlier)
		replaced := slices.ContainsFunc(written, func(held *engine.Image) bool { return image.isFor(formOf(held)) })
		sameRelease := image.original == written[0].ID || name == digest || s.pulledUnder(digest, image)
		if sameRelease && !replaced {
			record.Images = append(record.Images, earlier)
		}
	}
	return record
}

// pulledUnder reports whether an image is part of the release with a registry's digest. Format 1
// has no records of digests, and so there is only the nodes' word.
func (s *Service) pulledUnder(digest string, image identity) bool {
	if s.store.Format() < 2 {
		return s.catalog.find(image, func(held *engine.Image) bool { return slices.Contains(held.Digests, digest) }) != nil
	}
	return slices.ContainsFunc(s.store.Tag(digest).Images, func(part store.TaggedImage) bool {
		return part.Digest == image.original || part.Fingerprint == image.fingerprint
	})
}

// idForWritten returns the ID that clients are to see for a new image. One that is recorded
// already keeps its ID: the containerd store gives a new one to each rebuild, changed or not.
func (s *Service) idForWritten(written []*engine.Image) string {
	if recorded := s.recordedID(written[0].ID); recorded != "" {
		return recorded
	}
	for _, record := range s.store.TagsOf(written[0].Fingerprint) {
		earlier := s.meantBy(record)
		changed := func(image identity) bool {
			return !slices.ContainsFunc(written, func(held *engine.Image) bool {
				return (image.manifest == "" || held.Manifest == "" || image.manifest == held.Manifest) && s.catalog.is(held, image)
			})
		}
		if len(earlier) == len(written) && !slices.ContainsFunc(earlier, changed) {
			return record.Images[0].ID
		}
	}
	return written[0].ID
}

// recordDigest notes what a registry's digest has proved to be in a pull or a push. Without
// the note other nodes pull for themselves, so a failure is only logged.
func (s *Service) recordDigest(ctx context.Context, digest string, images []*engine.Image) {
	if s.store.Format() < 2 || len(images) == 0 {
		return
	}
	end, err := s.turns.Take(ctx, digest)
	if err == nil {
		defer end()
		err = s.put(ctx, s.recordOf(digest, images, Registry, digest))
	}
	if err != nil {
		s.log.WithError(err).Warnf("Cannot record %s, so each node that needs it will pull it", digest)
	}
}

// tagsAmong leaves out digests, which cannot move, and what the engine will refuse.
func tagsAmong(refs []string) []string {
	var tags []string
	for _, ref := range refs {
		if parsed, err := parseName(ref); err == nil && parsed.isTag {
			tags = append(tags, parsed.text)
		}
	}
	return tags
}
