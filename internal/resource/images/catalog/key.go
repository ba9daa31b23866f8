package images

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// KeyOf returns the key of a container's image, or nothing if its node no longer has that. A key
// names one image for good, whatever becomes of its tags. It is a fingerprint, followed from
// format 2 by the image's ID and platform.
func (s *Service) KeyOf(c *engine.Container) string {
	held := heldBy(c.Engine, c.ImageID)
	if held == nil {
		return ""
	}
	return s.Key(held)
}

// UsedOn returns the key of the image that Provide has left e with.
func (c *Choice) UsedOn(e *engine.Engine) string {
	image := c.runnableOn(e)
	if image == nil {
		return ""
	}
	if own := c.service.copyOn(e, image.identity); own != nil && image.claim != "" {
		return c.service.Key(own)
	}
	return c.service.Key(image.held)
}

// Key returns the key of the image that a node holds.
func (s *Service) Key(held *engine.Image) string {
	if s.store.Format() < 2 {
		return held.Fingerprint
	}
	return held.Fingerprint + " " + held.ID + " " + held.Platform.String()
}

// identify returns the image that a key names. A tag's record may know more of it than the key.
func (s *Service) identify(key string) identity {
	image := identity{fingerprint: key}
	if parts := strings.Split(key, " "); len(parts) == 3 {
		image = identity{fingerprint: parts[0], original: parts[1], platform: parsePlatform(parts[2])}
	}
	for _, record := range s.store.TagsOf(image.fingerprint) {
		for _, tagged := range record.Images {
			recorded := s.recordedAs(record.Name, tagged)
			if recorded.fingerprint == image.fingerprint && (image.original == "" || image.original == recorded.original) {
				return recorded
			}
		}
	}
	if image.original != "" {
		return image
	}
	if alike := s.catalog.withFingerprint(key); len(alike) > 0 {
		return identityOf(slices.MinFunc(alike, originalFirst))
	}
	// The engines have been upgraded, and only the container that was recorded with the key can tell.
	for _, task := range s.store.Tasks() {
		if e := s.engines.ByID(task.NodeID); e != nil && task.Image == key {
			if c := e.Container(task.ContainerID); c != nil {
				if held := heldBy(e, c.ImageID); held != nil {
					return identityOf(held)
				}
			}
		}
	}
	return image
}

// ChooseContent returns the choice of the image with a key, and the ID that it was chosen by.
// It fails if no healthy node has the image.
func (s *Service) ChooseContent(key string) (choice *Choice, id string, err error) {
	choice = Choice{service: s, meant: []identity{s.identify(key)}}.located()
	if len(choice.candidates) == 0 {
		return nil, "", fault.Unavailable("its image is on no healthy node: pull, load or build the same image again")
	}
	choice.name.text = s.publicID(choice.candidates[0].held.ID)
	return choice, choice.name.text, nil
}

// HasSpare reports whether a healthy node other than the given one has the image with a key.
func (s *Service) HasSpare(key, nodeID string) bool {
	return s.catalog.find(s.identify(key), func(held *engine.Image) bool { return held.Engine.ID != nodeID && s.isUsable(held) }) != nil
}

// MakeSpare copies the image with a key to the first of the engines that can run it.
func (s *Service) MakeSpare(ctx context.Context, key string, engines []*engine.Engine) error {
	choice, _, err := s.ChooseContent(key)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(engines, choice.RunsOn)
	if i < 0 {
		return errors.New("no other node can run its platform")
	}
	held, err := s.bring(ctx, choice.name, choice.meant[0], engines[i], false)
	if err == nil {
		err = s.anchor(ctx, held, false) // an image without a tag goes with the next prune
	}
	return err
}
