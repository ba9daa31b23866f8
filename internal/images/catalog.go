package images

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// catalog indexes the copies of images that the engines hold.
type catalog struct {
	mu     sync.RWMutex
	all    shelf
	byName map[string]shelf // by tag, digest and ID
	// keptIDs has, by fingerprint, the ID that an image went by before it was copied.
	keptIDs map[string]string
	// originals has the first copy of the images that have been asked about, by fingerprint.
	originals map[string]*engine.Image
}

// shelf groups copies by their fingerprint.
type shelf map[string]map[*engine.Image]struct{}

func newCatalog() *catalog {
	return &catalog{all: shelf{}, byName: map[string]shelf{}, keptIDs: map[string]string{}, originals: map[string]*engine.Image{}}
}

func (c *catalog) replace(was, is []*engine.Image) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, image := range was {
		c.all.remove(image)
		if c.originals[image.Fingerprint] == image {
			delete(c.originals, image.Fingerprint)
		}
		for _, name := range image.Names() {
			if c.byName[name].remove(image); len(c.byName[name]) == 0 {
				delete(c.byName, name)
			}
		}
	}
	for _, image := range is {
		c.all.add(image)
		if original := c.originals[image.Fingerprint]; original != nil && originalFirst(image, original) < 0 {
			c.originals[image.Fingerprint] = image
		}
		for _, name := range image.Names() {
			if c.byName[name] == nil {
				c.byName[name] = shelf{}
			}
			c.byName[name].add(image)
		}
	}
	for _, image := range was {
		if c.byName[c.keptIDs[image.Fingerprint]] == nil {
			delete(c.keptIDs, image.Fingerprint)
		}
	}
}

// keepID has an image go by an ID for as long as any copy has that ID.
func (c *catalog) keepID(fingerprint, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName[id] != nil {
		c.keptIDs[fingerprint] = id
	}
}

func (c *catalog) keptID(fingerprint string) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.keptIDs[fingerprint]
}

// originalID returns the ID of the first copy of the image that held is a copy of.
func (c *catalog) originalID(held *engine.Image) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if copies := c.all[held.Fingerprint]; c.originals[held.Fingerprint] == nil && len(copies) > 0 {
		c.originals[held.Fingerprint] = slices.MinFunc(slices.Collect(maps.Keys(copies)), originalFirst)
	}
	return cmp.Or(c.originals[held.Fingerprint], held).ID
}

func (s shelf) add(image *engine.Image) {
	if s[image.Fingerprint] == nil {
		s[image.Fingerprint] = map[*engine.Image]struct{}{}
	}
	s[image.Fingerprint][image] = struct{}{}
}

func (s shelf) remove(image *engine.Image) {
	if delete(s[image.Fingerprint], image); len(s[image.Fingerprint]) == 0 {
		delete(s, image.Fingerprint)
	}
}

func (c *catalog) count() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.all)
}

// named returns the different images that go by name in a copy that is accepted.
func (c *catalog) named(name string, accept func(*engine.Image) bool) []*engine.Content {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var contents []*engine.Content
	for _, copies := range c.byName[name] {
		if content := firstAccepted(copies, accept); content != nil {
			contents = append(contents, content)
		}
	}
	return contents
}

// available returns the image with the fingerprint, if a healthy node has it.
func (c *catalog) available(fingerprint string) *engine.Content {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return firstAccepted(c.all[fingerprint], onHealthyNode)
}

func firstAccepted(copies map[*engine.Image]struct{}, accept func(*engine.Image) bool) *engine.Content {
	for image := range copies {
		if accept(image) {
			return image.Content
		}
	}
	return nil
}

func onHealthyNode(image *engine.Image) bool { return image.Engine.Healthy() }

// holdersOf returns the copies that go by name, on nodes healthy or not.
func (c *catalog) holdersOf(name string) []*engine.Image {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var holders []*engine.Image
	for _, copies := range c.byName[name] {
		holders = slices.AppendSeq(holders, maps.Keys(copies))
	}
	return holders
}

// copiesOf returns an image's copies on all nodes, healthy or not.
func (c *catalog) copiesOf(fingerprint string) []*engine.Image {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.all[fingerprint]))
}

func (c *catalog) fingerprints() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.all))
}

// namesWithPrefix serves the rare look-up by part of an ID.
func (c *catalog) namesWithPrefix(prefix string) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var names []string
	for name := range c.byName {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}
