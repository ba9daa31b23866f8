package images

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/pace"
	"github.com/shoal-cluster/shoal/internal/store"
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

// BeginWrite announces that e is about to move the tags among refs.
func (s *Service) BeginWrite(e *engine.Engine, refs ...string) *Write {
	w := &Write{service: s, engine: e, tags: tagsAmong(refs)}
	w.count(+1)
	for _, tag := range w.tags {
		s.lockTag(e, tag)() // waits for a correction that is under way
	}
	return w
}

// beginBlindWrite is BeginWrite for an operation that tells its tags only afterwards.
func (s *Service) beginBlindWrite(e *engine.Engine) *Write {
	w := &Write{service: s, engine: e, tags: []string{anyTag}}
	w.count(+1)
	corrections := s.correctionsOn(e)
	corrections.Lock() // waits for those that are under way
	defer corrections.Unlock()
	return w
}

func (s *Service) correctionsOn(e *engine.Engine) *sync.RWMutex {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corrections[e.ID] == nil {
		s.corrections[e.ID] = new(sync.RWMutex)
	}
	return s.corrections[e.ID]
}

// awaitBlindWrites returns once e's tags can be corrected.
func (s *Service) awaitBlindWrites(ctx context.Context, e *engine.Engine) error {
	if !pace.Until(ctx, blindWritePoll, func() bool { return !s.isWriting(e, anyTag) }) {
		return context.Cause(ctx)
	}
	return nil
}

// End must be called once the operation is over, whatever its outcome.
func (w *Write) End() { w.count(-1) }

func (w *Write) count(change int) {
	s := w.service
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tag := range w.tags {
		key := nodeTag{w.engine.ID, tag}
		if s.writes[key] += change; s.writes[key] == 0 {
			delete(s.writes, key)
		}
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
	ctx = context.WithoutCancel(ctx) // the engine has done it, whether or not the client waits
	if err := w.engine.RefreshImages(ctx); err != nil {
		return err
	}
	for _, tag := range tagsAmong(refs) {
		written := heldBy(w.engine, tag)
		if written == nil {
			// Left unrecorded, a tag that is there would be corrected back to its old image.
			if _, err := w.engine.InspectImage(ctx, tag); errdefs.IsNotFound(err) {
				continue
			}
			return fault.Unavailable("node %s cannot describe the new %s, so the tag has not moved: try again", w.engine.Name(), tag)
		}
		err := w.service.updateRecord(ctx, tag, func(record *store.Tag) {
			image := w.service.tagged(written, written.ID)
			image.InRegistry = bool(origin) || slices.Contains(record.Images, withRegistry(image))
			others := slices.DeleteFunc(record.Images, func(other store.TaggedImage) bool { return other.Platform == image.Platform })
			record.Images, record.LeftOn = append([]store.TaggedImage{image}, others...), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// tagged describes an image for the store. One that is recorded already keeps its
// ID: the containerd store gives a new one to each rebuild, changed or not.
func (s *Service) tagged(image *engine.Image, id string) store.TaggedImage {
	return store.TaggedImage{
		Platform:    image.Platform.String(),
		Fingerprint: image.Fingerprint,
		ID:          cmp.Or(s.recordedID(image.Fingerprint), id),
	}
}

func withRegistry(image store.TaggedImage) store.TaggedImage {
	image.InRegistry = true
	return image
}

// updateRecord lets change edit a copy of a tag's record, and stores that.
func (s *Service) updateRecord(ctx context.Context, tag string, change func(*store.Tag)) error {
	s.recordLocks.Lock(tag)
	defer func() { _ = s.recordLocks.Unlock(tag) }() // fails only for a key that is not locked
	record := s.store.Tag(tag)
	record.Images, record.LeftOn = slices.Clone(record.Images), slices.Clone(record.LeftOn)
	change(&record)
	return s.store.PutTag(ctx, record)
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
