package images

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// Provide makes sure that e has the chosen image. It returns the ID under which
// e has it, or nothing if e knows it by the reference that was chosen.
func (c *Choice) Provide(ctx context.Context, e *engine.Engine) (localID string, err error) {
	return c.provide(ctx, e, ifStale)
}

func (c *Choice) provide(ctx context.Context, e *engine.Engine, when correction) (localID string, err error) {
	if err := c.dispute(); err != nil || c.satisfiedOn(e) {
		return "", err
	}
	// The tag may have been made on the node a moment ago, and must not be overwritten.
	if err := e.RefreshImages(ctx); err != nil || c.satisfiedOn(e) {
		return "", err
	}
	image := c.runnableOn(e)
	if image == nil {
		return "", c.MissingOn(e)
	}
	held, err := c.service.bring(ctx, c.name, image.identity, e, false)
	if err != nil {
		return "", err
	}
	if c.name.isTag {
		if _, err := c.service.correctTag(ctx, held, c.name.text, when); err != nil || c.satisfiedOn(e) {
			return "", err
		}
	}
	return held.ID, nil
}

// satisfiedOn reports whether e's own image of the chosen name is the one for it to run.
func (c *Choice) satisfiedOn(e *engine.Engine) bool {
	own := platformsHeld(e, c.name.text)
	if len(own) == 0 || slices.ContainsFunc(own, func(held *engine.Image) bool { return !c.includes(held) }) {
		return false
	}
	// A pull or a load may have left e with another platform's image.
	image := c.runnableOn(e)
	return image == nil || slices.ContainsFunc(own, func(held *engine.Image) bool { return image.isFor(formOf(held)) })
}

// Missed reports whether a new container has got another image than the chosen one. Its node
// can move a tag at any moment before it makes the container.
func (c *Choice) Missed(ctx context.Context, made *engine.Container) bool {
	e := made.Engine
	if slices.ContainsFunc(platformsHeld(e, made.ImageID), c.includes) {
		return false
	}
	_ = e.RefreshImages(ctx) // the mirror is all that there is to go by
	return !slices.ContainsFunc(platformsHeld(e, made.ImageID), c.includes)
}

// correction says when a node's tag may be overwritten.
type correction bool

const (
	// ifStale leaves a tag that is right for another platform, or that somebody made on the engine.
	ifStale correction = false
	// always is for work that an engine can only do by the tag.
	always correction = true
)

// correctTag points a node's tag at one of its images, and reports whether it now does. It does
// not if the tag has moved or gone since the image was chosen, or is being written or in dispute.
func (s *Service) correctTag(ctx context.Context, held *engine.Image, tag string, when correction) (bool, error) {
	e := held.Engine
	defer s.lockTag(e, tag)()
	switch own, choice := heldBy(e, tag), s.chooseTag(tag); {
	case s.isWriting(e, tag):
		return false, nil
	case own != nil && own.ID == held.ID:
		return s.counts(held, tag), nil
	case own != nil && (when == ifStale || choice.disputed) && !s.isStale(e, tag), s.isWriting(e, anyTag), !choice.includes(held):
		return false, nil
	}
	err := tagOn(context.WithoutCancel(ctx), e, held.ID, tag) // the lock must outlast the call
	return err == nil, err
}

// isStale reports whether e has a tag that has since moved or been removed, for any platform.
func (s *Service) isStale(e *engine.Engine, tag string) bool {
	return slices.ContainsFunc(platformsHeld(e, tag), func(held *engine.Image) bool { return !s.counts(held, tag) })
}

func (s *Service) lockTag(e *engine.Engine, tag string) (unlock func()) {
	key := e.ID + " " + tag
	s.tagLocks.Lock(key)
	count(s, s.corrections, e.ID, +1)
	return func() {
		count(s, s.corrections, e.ID, -1)
		_ = s.tagLocks.Unlock(key) // fails only for a key that is not locked
	}
}

func tagOn(ctx context.Context, e *engine.Engine, id, tag string) error {
	repository, version := SplitTag(tag)
	_, err := e.Fetch(ctx, engine.Call{
		Method: http.MethodPost,
		Path:   "/images/" + id + "/tag",
		Query:  url.Values{"repo": {repository}, "tag": {version}},
	})
	if err != nil {
		return err
	}
	return e.RefreshImages(ctx)
}
