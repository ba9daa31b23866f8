package catalog

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Key returns the key of the image that a node holds. A key names one image for good, whatever becomes of its
// tags, so that a task can store it. It is the image's fingerprint, followed since store format 2 by its ID and
// its platform.
func (c *Catalog) Key(held *view.Image) string {
	if c.store.Format() < 2 {
		return held.Fingerprint
	}
	return held.Fingerprint + " " + held.ID + " " + held.Platform.String()
}

// KeyOf returns the key of a container's image, or "" if its node no longer has that image.
func (c *Catalog) KeyOf(container *view.Container) string {
	if held := HeldBy(container.Engine, container.ImageID); held != nil {
		return c.Key(held)
	}
	return ""
}

// KeyOn returns the key of the image that e runs for the reference, once it has been provided there.
func (m *Meaning) KeyOn(e *view.Engine) string {
	image := m.BestFor(e)
	if image == nil {
		return ""
	}
	if own := m.catalog.Index.CopyOn(e, image.Identity); own != nil && image.RequiredDigest != "" {
		return m.catalog.Key(own)
	}
	return m.catalog.Key(image.Held)
}

// ResolveKey looks up the image with a key, and names the result by its public ID. It fails if no healthy node has
// the image.
func (c *Catalog) ResolveKey(key string) (*Meaning, error) {
	m := Meaning{catalog: c, Images: []Identity{c.identify(key)}}.Located()
	if len(m.Available) == 0 {
		return nil, fault.Unavailable("its image is on no healthy node: pull, load or build the same image again")
	}
	m.Name = c.PublicID(m.Available[0].Held.ID)
	return m, nil
}

// HasOtherCopy reports whether a healthy node other than the given one has the image with a key.
func (c *Catalog) HasOtherCopy(key, nodeID string) bool {
	elsewhere := func(held *view.Image) bool { return held.Engine.ID != nodeID && c.isUsable(held) }
	return c.Index.find(c.identify(key), elsewhere) != nil
}

// identify returns the image that a key names. It prefers a tag's record, which also has the IDs of copies.
func (c *Catalog) identify(key string) Identity {
	image := Identity{Fingerprint: key}
	if parts := strings.Split(key, " "); len(parts) == 3 {
		image = Identity{Fingerprint: parts[0], Original: parts[1], Platform: parsePlatform(parts[2])}
	}
	for name, encoded := range c.Records.Containing(image.Fingerprint) {
		recorded := c.Records.identity(name, encoded)
		if recorded.Fingerprint == image.Fingerprint && (image.Original == "" || image.Original == recorded.Original) {
			return recorded
		}
	}
	if image.Original != "" {
		return image
	}
	if alike := c.Index.samples(c.Index.byFingerprint, key, anyCopy); len(alike) > 0 {
		return identityOf(slices.MinFunc(alike, oldestFirst))
	}
	// An upgrade of the engines can change fingerprints. Then only a container that was recorded with this key
	// still leads to the image.
	for _, task := range c.store.Tasks.All() {
		if e := c.engines.ByID(task.NodeID); e != nil && task.Image == key {
			if container := e.Mirror.Container(task.ContainerID); container != nil {
				if held := HeldBy(e, container.ImageID); held != nil {
					return identityOf(held)
				}
			}
		}
	}
	return image
}
