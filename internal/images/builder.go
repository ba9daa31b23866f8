package images

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/store"
)

const (
	concurrentUpdates = 4
	offerPause        = 5 * time.Minute
)

// PrepareBuilder makes FROM mean on e what it does in the cluster. Which images
// a build will name cannot be seen from outside, so e gets every tag that it
// could not pull, and loses none but those that are out of date.
//
// It fails only if e is left with a stale tag. An image that cannot be brought
// may well not be needed, so that is only logged.
func (s *Service) PrepareBuilder(ctx context.Context, e *engine.Engine) error {
	return fanout.Each(s.behindOn(e), concurrentUpdates, func(tag string) error {
		if err := s.awaitBlindWrites(ctx, e); err != nil {
			return err
		}
		s.offer(ctx, e, tag)
		if s.isWriting(e, tag) { // and so about to be the newest
			return nil
		}
		return s.dropStaleTag(ctx, e, tag)
	})
}

// offer brings a tag's image to a builder, unless that has failed of late: every
// build would wait for the same failure.
func (s *Service) offer(ctx context.Context, e *engine.Engine, tag string) {
	choice := s.chooseTag(tag)
	image := choice.runnableOn(e)
	if image == nil {
		return
	}
	key := transferKey{e.ID, image.Fingerprint}
	if failedAt, _ := s.failedOffers.Get(key); time.Since(failedAt) < offerPause && copyOn(e, image.Fingerprint) == nil {
		return
	}
	if _, err := choice.Provide(ctx, e); err != nil && ctx.Err() == nil {
		s.failedOffers.Add(key, time.Now())
		s.log.WithError(err).Warnf("Builds on %s will not find image %s", e.Name(), tag)
	}
}

// behindOn returns the tags that are stale on e, and the local ones that it lacks.
func (s *Service) behindOn(e *engine.Engine) []string {
	var behind []string
	has := map[string]bool{}
	for _, held := range e.Images() {
		for _, tag := range held.Tags {
			if has[tag] = true; !s.counts(held, tag) {
				behind = append(behind, tag)
			}
		}
	}
	for _, image := range s.entries() {
		for _, tag := range image.tags {
			if !has[tag] && s.isLocal(image, tag) {
				has[tag], behind = true, append(behind, tag)
			}
		}
	}
	return behind
}

// isLocal reports whether no registry is known to have an image under a tag. Of
// an unrecorded tag only the classic store tells, by having no digest for it.
func (s *Service) isLocal(image *entry, tag string) bool {
	if record := s.store.Tag(tag); len(record.Images) > 0 {
		return slices.ContainsFunc(record.Images, func(i store.TaggedImage) bool {
			return i.Fingerprint == image.Fingerprint && !i.InRegistry
		})
	}
	return !hasDigestFor(tag, image.digests)
}
