package images

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

// copierRig returns a copier with no other part, and two nodes of which only the first has app:1 and other:1.
func copierRig(t *testing.T) (c *copier, source, target *enginetest.Node) {
	index := catalog.New(nil, nil).Index
	source, target = enginetest.New(t, "source"), enginetest.New(t, "target")
	source.Sim.PreloadImages("app:1", "other:1")
	source.OnImages, target.OnImages = index.Replace, index.Replace
	return newCopier(index, metrics.New(nil)), source.Watch(), target.Watch()
}

func identityOf(held *view.Image) catalog.Identity {
	return catalog.Identity{Original: held.ID, Platform: held.Platform, Fingerprint: held.Fingerprint}
}

func TestCopyArrivesWithoutNames(t *testing.T) {
	c, source, target := copierRig(t)
	app := catalog.HeldBy(source.Engine, "app:1")
	copied, err := c.copy(t.Context(), identityOf(app), []*view.Image{app}, target.Engine)
	check(t, err)
	equal(t, "the copy's ID", copied.ID, app.ID)
	equal(t, "the copy's node", copied.Engine, target.Engine)
	equal(t, "the copy's tags", len(copied.Tags), 0)
	equal(t, "progress after the end", c.progress(identityOf(app), target.Engine), nil)
	equal(t, "pairs of nodes remembered", len(c.slots), 0)
}

func TestWrongImageIsDiscardedAndTheNextSourceTried(t *testing.T) {
	c, source, target := copierRig(t)
	app, other := catalog.HeldBy(source.Engine, "app:1"), catalog.HeldBy(source.Engine, "other:1")
	_, err := c.copy(t.Context(), identityOf(app), []*view.Image{other}, target.Engine)
	wantError(t, err, "from node source: the image that arrived is not the one that was sent")
	equal(t, "the wrong image on the target", idOn(target, other.ID), "")

	copied, err := c.copy(t.Context(), identityOf(app), []*view.Image{other, app}, target.Engine)
	check(t, err)
	equal(t, "the copy's ID", copied.ID, app.ID)
}

func TestImageKnownOnlyByARegistryDigestIsNotCopied(t *testing.T) {
	c, source, target := copierRig(t)
	app := catalog.HeldBy(source.Engine, "app:1")
	image := identityOf(app)
	image.RequiredDigest = "app@sha256:0123"
	_, err := c.copy(t.Context(), image, []*view.Image{app}, target.Engine)
	wantError(t, err, "only a pull can show")
}

func TestEachPairOfNodesHasItsOwnSlots(t *testing.T) {
	c := newCopier(nil, nil)
	take := func(pair nodePair) bool {
		slots, leave := c.slotsOf(pair)
		t.Cleanup(leave)
		return slots.TryAcquire(1)
	}
	for range transfersPerPair {
		equal(t, "a free slot", take(nodePair{"a", "b"}), true)
	}
	equal(t, "a slot beyond the bound", take(nodePair{"a", "b"}), false)
	equal(t, "a slot for another target", take(nodePair{"a", "c"}), true)
}
