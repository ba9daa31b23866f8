package images

import (
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// Missing returns the error for an image that no healthy node has. As a rule it
// is an engine's 404, on which clients pull. But if the image came from no
// registry and its node is only away, a pull could fetch a stranger of that name.
func (c *Choice) Missing() error {
	if away := c.awaited(); len(away) > 0 {
		return fault.Unavailable("image %s is on no healthy node: wait for %s, or build, load or pull it again",
			c.name.text, roster.Names(away))
	}
	return fault.NotFound("No such image: %s", c.name.text)
}

// awaited returns the nodes that are away with an image which no pull would fetch.
func (c *Choice) awaited() (away []*engine.Engine) {
	s := c.service
	for _, image := range c.recorded {
		if !image.InRegistry && s.catalog.available(image.Fingerprint) == nil {
			return s.mayHold(image.Fingerprint)
		}
	}
	if !c.unknown() || c.name.isDigest() {
		return nil
	}
	for _, held := range s.catalog.holdersOf(c.name.text) {
		pulled := c.name.isTag && hasDigestFor(c.name.text, held.Digests)
		if !pulled && !held.Engine.Healthy() && s.counts(held, c.name.text) {
			away = append(away, held.Engine)
		}
	}
	return away
}

// mayHold returns the nodes that had an image when they were last seen, or else
// those that this manager has not seen yet.
func (s *Service) mayHold(fingerprint string) []*engine.Engine {
	var holders []*engine.Engine
	for _, image := range s.catalog.copiesOf(fingerprint) {
		holders = append(holders, image.Engine)
	}
	if len(holders) > 0 {
		return holders
	}
	return s.engines.Unread(s.store)
}

// MissingOn is Missing for a create that would go to e. The client answers it
// with a pull, which is then sent to e.
func (c *Choice) MissingOn(e *engine.Engine) error {
	c.service.wanted.Add(c.name.text, e.ID)
	if len(c.candidates) == 0 || c.RunsOn(e) {
		return c.Missing()
	}
	return fault.NotFound("No such image: %s for %s, which node %s needs; the cluster has it for %s",
		c.name.text, e.Status().Platforms[0], e.Name(), c.candidates[0].Platform)
}

// InRegistry reports whether a pull would fetch the image.
func (c *Choice) InRegistry() bool {
	return c.name.isDigest() || slices.ContainsFunc(c.recorded, func(image store.TaggedImage) bool { return image.InRegistry })
}
