package images

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Keeper fixes what names mean for one request, however long that waits and wherever their
// tags move meanwhile. Until Release its images count as being in use. It is for one goroutine.
type Keeper struct {
	service *Service
	chosen  map[string]*Choice // by reference; changed under Service.mu
}

// NewKeeper returns a Keeper that keeps nothing yet.
func (s *Service) NewKeeper() *Keeper { return &Keeper{service: s, chosen: map[string]*Choice{}} }

// Choose is Service.Choose, but gives the images that it first found for ref, and refuses a tag
// on which nodes disagree.
func (k *Keeper) Choose(ref string) (*Choice, error) {
	kept := k.chosen[ref]
	if kept != nil {
		if choice := kept.located(); len(choice.candidates) > 0 {
			return choice, nil
		}
	}
	choice, err := k.service.Choose(ref)
	if err == nil {
		err = choice.dispute()
	}
	switch {
	case err != nil:
		return nil, err
	case len(choice.candidates) == 0:
		return choice, nil
	case kept != nil && !kept.includes(choice.candidates[0].held):
		return nil, fault.Conflict("the image that %s meant when this request arrived is on no healthy node any more: "+
			"send the request again to use the present one", ref)
	}
	choice.disputed = false
	return k.keep(ref, choice), nil
}

// keep returns the choice without the images that are being deleted.
func (k *Keeper) keep(ref string, choice *Choice) *Choice {
	s := k.service
	s.mu.Lock()
	defer s.mu.Unlock()
	choice.candidates = slices.DeleteFunc(choice.candidates, func(image candidate) bool { return s.doomed[image.held.ID] })
	if len(choice.candidates) > 0 {
		k.chosen[ref], s.keepers[k] = new(*choice), true
		for build := range s.builds {
			if slices.Contains(build.tags, choice.name.text) {
				go func() { _ = s.shield(build) }() // the request is refused if its image is lost
			}
		}
	}
	return choice
}

// Release ends the request's hold on its images.
func (k *Keeper) Release() {
	k.service.mu.Lock()
	defer k.service.mu.Unlock()
	delete(k.service.keepers, k)
}

// anyNeeded reports whether a request that is under way needs one of the images. The caller holds mu.
func (s *Service) anyNeeded(images []*engine.Image) bool {
	for k := range s.keepers {
		for _, choice := range k.chosen {
			if slices.ContainsFunc(images, choice.includes) {
				return true
			}
		}
	}
	return false
}

func (s *Service) isNeeded(held *engine.Image) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.anyNeeded(platformsHeld(held.Engine, held.ID))
}

func keptTag(held *engine.Image) string {
	return engine.KeptRepository + ":" + strings.TrimPrefix(held.ID, idPrefix)
}

// retain gives a copy a hidden tag, so that its engine does not delete it with its last visible
// one. To clients it is then an untagged image, which a prune removes.
func (s *Service) retain(ctx context.Context, held *engine.Image) error {
	defer s.lockTag(held.Engine, keptTag(held))() // unshield may be removing that very tag
	if held = heldBy(held.Engine, held.ID); held == nil || held.Kept {
		return nil
	}
	return tagOn(ctx, held.Engine, held.ID, keptTag(held))
}

// shield retains the images that a build is about to replace, if requests need them or other tags
// mean them. In the containerd store, BuildKit drops the image that it takes a tag from.
func (s *Service) shield(build *Write) error {
	for _, tag := range build.tags {
		held := heldBy(build.engine, tag)
		if held == nil {
			continue
		}
		taggedElsewhere := slices.ContainsFunc(s.store.TagsOf(held.ID), func(record store.Tag) bool {
			return !(name{text: record.Name}).isDigest() && !slices.Contains(build.tags, record.Name) &&
				!slices.Contains(held.Tags, record.Name) && s.isOriginalOf(record.Name, held)
		})
		if !taggedElsewhere && !s.isNeeded(held) {
			continue
		}
		// The build has nothing to delete if another one has just replaced the image.
		if err := s.retain(context.Background(), held); err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("keep the present %s on node %s, which is still needed and which the build would delete: %w", tag, build.engine.Name(), err)
		}
	}
	return nil
}

// unshield takes the hidden tags from the images that have a lasting tag of their own.
func (s *Service) unshield(ctx context.Context) {
	for _, e := range s.engines.Healthy() {
		for _, held := range e.Images() {
			if !held.Kept {
				continue
			}
			unlock := s.lockTag(e, keptTag(held))
			lasting := func(tag string) bool { return !s.beingWritten(e, tag) && s.counts(held, tag) }
			if now := heldBy(e, held.ID); now != nil && slices.ContainsFunc(now.Tags, lasting) {
				_ = deleteOn(ctx, e, keptTag(held), nil) // the next sweep tries again
			}
			unlock()
		}
	}
}

// doom reports whether a request that is under way needs an image. Unless one does, no new
// request can choose it until pardon is called. The caller has the image's turn.
func (s *Service) doom(e *entry) (needed bool, pardon func()) {
	var samples []*engine.Image
	for _, id := range e.ids {
		samples = append(samples, s.catalog.named(id, anyCopy)...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.anyNeeded(samples) {
		return true, func() {}
	}
	for _, id := range e.ids {
		s.doomed[id] = true
	}
	return false, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, id := range e.ids {
			delete(s.doomed, id)
		}
	}
}
