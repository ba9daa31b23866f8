package images

import (
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Missing returns the error for an image that no healthy node has. As a rule it
// is an engine's 404, on which clients pull. But if the image came from no
// registry and its node is only away, a pull could fetch a stranger of that name.
func (c *Choice) Missing() error {
	if c.refusal != nil {
		return c.refusal
	}
	for _, image := range c.meant {
		if c.service.catalog.find(image, c.service.isUsable) != nil || c.canPull(image) {
			continue
		}
		if away := c.service.mayHold(image); len(away) > 0 {
			return fault.Unavailable("image %s is on no healthy node: wait for %s, or build, load or pull it again",
				c.name.text, roster.Names(away))
		}
	}
	return fault.NotFound("No such image: %s", c.name.text)
}

// mayHold returns the nodes that had an image when they were last seen, or else
// those that this manager has not seen yet.
func (s *Service) mayHold(image identity) []*engine.Engine {
	var holders []*engine.Engine
	for _, held := range s.catalog.copiesOf(image) {
		if !s.isRemoved(held) {
			holders = append(holders, held.Engine)
		}
	}
	if len(holders) > 0 {
		return holders
	}
	return s.engines.Unread(s.store)
}

// MissingOn is Missing for a create that would go to e. The client answers it
// with a pull, which is then sent to e.
func (c *Choice) MissingOn(e *engine.Engine) error {
	c.service.wanted.Add(want{c.name.text, e.Status().Platforms[0]}, e.ID)
	if len(c.candidates) == 0 || c.RunsOn(e) {
		return c.Missing()
	}
	return fault.NotFound("No such image: %s for %s, which node %s needs; the cluster has it for %s",
		c.name.text, e.Status().Platforms[0], e.Name(), c.candidates[0].held.Platform)
}

// InRegistry reports whether a pull would fetch the image.
func (c *Choice) InRegistry() bool {
	return c.name.isDigest() || slices.ContainsFunc(c.meant, c.canPull)
}

func (c *Choice) canPull(image identity) bool {
	if c.recorded || !c.name.isTag {
		return image.inRegistry || c.name.isDigest()
	}
	return c.service.catalog.find(image, func(held *engine.Image) bool { return pulledAs(held, c.name.text) }) != nil
}
