package images

import (
	"context"
	"errors"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
)

// ChooseContent returns the choice of one image, whatever its tags have come to mean, and
// the ID that it was chosen by. It fails if no healthy node has the image.
func (s *Service) ChooseContent(fingerprint string) (choice *Choice, id string, err error) {
	content, image := s.catalog.available(fingerprint), s.entry(fingerprint)
	if content == nil || image == nil {
		return nil, "", fault.Unavailable("its image is on no healthy node: pull, load or build the same image again")
	}
	return &Choice{service: s, name: name{text: image.id}, candidates: []*engine.Content{content}}, image.id, nil
}

// UsedOn returns the fingerprint of the image that Provide has left e with.
func (c *Choice) UsedOn(e *engine.Engine) string {
	if c.satisfiedOn(e) {
		if own := heldBy(e, c.name.text); own != nil {
			return own.Fingerprint
		}
	}
	if image := c.runnableOn(e); image != nil {
		return image.Fingerprint
	}
	return ""
}

// FingerprintOf returns the fingerprint of a container's image, or nothing.
func FingerprintOf(c *engine.Container) string {
	if image := heldBy(c.Engine, c.ImageID); image != nil {
		return image.Fingerprint
	}
	return ""
}

// HasSpare reports whether a healthy node other than the given one has an image.
func (s *Service) HasSpare(fingerprint, nodeID string) bool {
	return slices.ContainsFunc(s.catalog.copiesOf(fingerprint), func(held *engine.Image) bool {
		return held.Engine.ID != nodeID && held.Engine.Healthy()
	})
}

// MakeSpare copies an image to the first of the engines that can run it.
func (s *Service) MakeSpare(ctx context.Context, fingerprint string, engines []*engine.Engine) error {
	choice, _, err := s.ChooseContent(fingerprint)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(engines, choice.RunsOn)
	if i < 0 {
		return errors.New("no other node can run its platform")
	}
	if _, err := s.bring(ctx, choice.name, choice.candidates[0], engines[i]); err != nil {
		return err
	}
	if held := copyOn(engines[i], fingerprint); held != nil {
		return s.anchor(ctx, held) // an image without a tag goes with the next prune
	}
	return nil
}
