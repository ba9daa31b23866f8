package images

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/locker"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// anyTag stands for the tags of a write that reveals them only afterwards, such as a load.
	anyTag = ""
	// writePollInterval is how often such a write and the corrections on its node check whether the other is over.
	writePollInterval = 50 * time.Millisecond
)

// tagger corrects the tags on nodes, so that they agree with the catalog.
//
// It also keeps corrections apart from writes. A write is a client's operation that moves tags on one node, such as
// a build or a pull. Until it has been recorded the node is ahead of the catalog, and a correction would undo it.
type tagger struct {
	catalog *catalog.Catalog

	locks       locker.Locker     // one for each node and tag, held while that tag is corrected
	corrections counters[string]  // the locks that are held, by node ID
	writes      counters[nodeRef] // the writes under way
}

// nodeRef is a tag or an image's ID on one node.
type nodeRef struct{ nodeID, ref string }

// beginWrite announces a write of tags on e, or of anyTag, and waits for the corrections of those tags that are
// under way. Those end by their own deadlines.
func (t *tagger) beginWrite(e *view.Engine, tags ...string) (end func()) {
	var keys []nodeRef
	for _, tag := range tags {
		keys = append(keys, nodeRef{e.ID, tag})
	}
	t.writes.add(+1, keys...)
	for _, tag := range tags {
		if tag == anyTag {
			pace.Until(context.Background(), writePollInterval, func() bool { return !t.corrections.has(e.ID) })
		} else {
			t.lock(e, tag)()
		}
	}
	return func() { t.writes.add(-1, keys...) }
}

// isWriting reports whether a write on e has announced this very tag, which may be anyTag.
func (t *tagger) isWriting(e *view.Engine, tag string) bool {
	return t.writes.has(nodeRef{e.ID, tag})
}

// mayBeWriting reports whether any write on e may be moving a tag.
func (t *tagger) mayBeWriting(e *view.Engine, tag string) bool {
	return t.isWriting(e, tag) || t.isWriting(e, anyTag)
}

// lock must be held to add, move or remove a tag on a node, other than in a write.
func (t *tagger) lock(e *view.Engine, tag string) (unlock func()) {
	key := e.ID + " " + tag
	t.locks.Lock(key)
	t.corrections.add(+1, e.ID)
	return func() {
		t.corrections.add(-1, e.ID)
		_ = t.locks.Unlock(key) // fails only for a key that is not locked
	}
}

// overwrite says when a correction may take a tag from another image on the node.
type overwrite bool

const (
	// ifStale leaves a tag alone if it is right for another platform, or if somebody made it on the engine.
	ifStale overwrite = false
	// always is for work that an engine can do only by the tag, such as a push.
	always overwrite = true
)

// correct points a node's tag at one of its images, and reports whether the tag is now right. It changes nothing
// if the tag has been moved or removed since the image was chosen, is being written, or is disputed.
func (t *tagger) correct(ctx context.Context, held *view.Image, tag string, when overwrite) (bool, error) {
	e, records := held.Engine, t.catalog.Records
	defer t.lock(e, tag)()
	switch own, m := catalog.HeldBy(e, tag), t.catalog.ResolveTag(tag); {
	case t.isWriting(e, tag):
		return false, nil
	case own != nil && own.ID == held.ID:
		return records.IsCurrent(held, tag), nil
	case own != nil && (when == ifStale || m.Disputed) && !records.IsStale(e, tag),
		t.isWriting(e, anyTag), !m.Includes(held):
		return false, nil
	}
	// If the call were cancelled, the engine might still carry it out after the lock has been released.
	err := tagOn(context.WithoutCancel(ctx), held, tag)
	return err == nil, err
}

// untag takes a tag from a copy. It changes nothing if the tag has left the copy, is being written, or has just
// been recorded for this copy.
func (t *tagger) untag(ctx context.Context, held *view.Image, tag string, query url.Values) error {
	defer t.lock(held.Engine, tag)()
	own := catalog.HeldBy(held.Engine, tag)
	if own == nil || own.ID != held.ID || t.mayBeWriting(held.Engine, tag) || t.catalog.Records.IsOriginal(held, tag) {
		return nil
	}
	return deleteOn(ctx, held.Engine, tag, query)
}

func errTagBusy(tag string) error {
	return fault.Conflict("%s is being changed by another request: try again when that has finished", tag)
}

// tagOn gives a copy a tag on its node.
func tagOn(ctx context.Context, held *view.Image, tag string) error {
	repository, version := SplitTag(tag)
	query := url.Values{"repo": {repository}, "tag": {version}}
	call := engine.Call{Method: http.MethodPost, Path: "/images/" + held.ID + "/tag", Query: query}
	if _, err := held.Engine.Fetch(ctx, call); err != nil {
		return err
	}
	return held.Engine.Mirror.RefreshImages(ctx)
}

// deleteOn removes a name or an image from one node, if it is still there.
func deleteOn(ctx context.Context, e *view.Engine, ref string, query url.Values) error {
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/images/" + ref, Query: query})
	switch {
	case err == nil || errdefs.IsNotFound(err):
		return e.Mirror.RefreshImages(ctx)
	case engine.Refused(err) && !errdefs.IsConflict(err):
		return fmt.Errorf("node %s: %w", e.Name(), err)
	}
	return err
}

// counters keeps a count for each key. It is safe for concurrent use, and the zero value is ready.
type counters[Key comparable] struct {
	mu     sync.Mutex
	counts map[Key]int // has no zeros
}

// add changes the count of each key. A count does not fall below zero.
func (c *counters[Key]) add(change int, keys ...Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[Key]int{}
	}
	for _, key := range keys {
		if c.counts[key] += change; c.counts[key] <= 0 {
			delete(c.counts, key)
		}
	}
}

// keys returns the keys whose counts are above zero.
func (c *counters[Key]) keys() []Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.counts))
}

func (c *counters[Key]) has(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[key] > 0
}
