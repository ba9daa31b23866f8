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
	if c.satisfiedOn(e) {
		return "", nil
	}
	// The tag may have been made on the node a moment ago, and must not be overwritten.
	if err := e.RefreshImages(ctx); err != nil || c.satisfiedOn(e) {
		return "", err
	}
	image := c.runnableOn(e)
	if image == nil || c.disputed(image) {
		return "", c.MissingOn(e)
	}
	if localID, err = c.service.bring(ctx, c.name, image, e); err != nil || !c.name.isTag {
		return localID, err
	}
	if tagged, err := c.service.correctTag(ctx, e, c.name.text, localID, image); err != nil || tagged {
		return "", err
	}
	return localID, nil
}

// disputed reports whether nodes disagree on what a digest or an ID stands for.
// One of them is lying then, and only a pull can settle it.
func (c *Choice) disputed(image *engine.Content) bool {
	return !c.name.isTag && slices.ContainsFunc(c.candidates, func(other *engine.Content) bool {
		return other.Platform == image.Platform && other.Fingerprint != image.Fingerprint
	})
}

// satisfiedOn reports whether e's own image of the chosen name will do.
func (c *Choice) satisfiedOn(e *engine.Engine) bool {
	switch own := heldBy(e, c.name.text); {
	case own == nil || !c.service.counts(own, c.name.text):
		return false
	case c.platform != engine.Platform{}:
		return c.platform.Runs(own.Platform)
	default: // a pull or a load may have left e with another platform's image
		return slices.ContainsFunc(e.Status().Platforms, func(p engine.Platform) bool { return p.Runs(own.Platform) }) || !c.RunsOn(e)
	}
}

// correctTag points e's tag at its copy of an image, and reports whether it now
// does. It does not if the tag has moved or gone since the image was chosen, if it
// is being written, or if it rightly means something else there.
func (s *Service) correctTag(ctx context.Context, e *engine.Engine, tag, localID string, image *engine.Content) (bool, error) {
	defer s.lockTag(e, tag)()
	switch own := heldBy(e, tag); {
	case s.isWriting(e, tag):
		return false, nil
	case own != nil && s.counts(own, tag):
		return own.Fingerprint == image.Fingerprint, nil
	case s.isWriting(e, anyTag), !s.chooseTag(tag).includes(image):
		return false, nil
	}
	err := tagOn(context.WithoutCancel(ctx), e, localID, tag) // the lock must outlast the call
	return err == nil, err
}

func (s *Service) lockTag(e *engine.Engine, tag string) (unlock func()) {
	key, corrections := e.ID+" "+tag, s.correctionsOn(e)
	s.tagLocks.Lock(key)
	corrections.RLock()
	return func() {
		corrections.RUnlock()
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
