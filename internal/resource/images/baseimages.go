package images

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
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
	if image == nil || choice.disputed {
		return
	}
	key := transferOf(image.identity, e)
	if failedAt, _ := s.failedOffers.Get(key); time.Since(failedAt) < offerPause && s.copyOn(e, image.identity) == nil {
		return
	}
	if err := choice.provideToBuilder(ctx, e); err != nil && ctx.Err() == nil {
		s.failedOffers.Add(key, time.Now())
		s.log.WithError(err).Warnf("Builds on %s will not find image %s", e.Name(), tag)
	}
}

// provideToBuilder gives e the chosen tag, with every platform that a build there may ask for.
func (c *Choice) provideToBuilder(ctx context.Context, e *engine.Engine) error {
	for _, image := range c.platformsLackingOn(e) {
		held, err := c.service.bring(ctx, c.name, image.identity, e, true)
		if err == nil {
			_, err = c.service.correctTag(ctx, held, c.name.text, always)
		}
		if err != nil {
			return err
		}
	}
	_, err := c.provide(ctx, e, always)
	return err
}

// platformsLackingOn returns the platforms of a local index that e could have under its tag, and has not.
func (c *Choice) platformsLackingOn(e *engine.Engine) []candidate {
	own := c.runnableOn(e)
	if own == nil || len(c.candidates) == 1 || !e.Status().ContainerdStore || c.InRegistry() {
		return nil
	}
	tagged := platformsHeld(e, c.name.text)
	return slices.DeleteFunc(slices.Clone(c.candidates), func(image candidate) bool {
		return image.original != own.original || slices.ContainsFunc(tagged, func(held *engine.Image) bool { return c.service.catalog.is(held, image.identity) })
	})
}

// behindOn returns the tags that are stale on e, and the local ones that it lacks.
func (s *Service) behindOn(e *engine.Engine) []string {
	var behind []string
	has := map[string]bool{}
	for _, held := range e.Images() {
		for _, tag := range held.Tags {
			choice := s.chooseTag(tag)
			if has[tag] = true; !slices.Contains(behind, tag) && (!choice.includes(held) || len(choice.platformsLackingOn(e)) > 0) {
				behind = append(behind, tag)
			}
		}
	}
	for _, image := range s.entries() {
		for _, tag := range image.tags {
			if !has[tag] && !s.chooseTag(tag).InRegistry() {
				has[tag], behind = true, append(behind, tag)
			}
		}
	}
	return behind
}
