package images

import (
	"testing"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestProvideCopiesOnceAndCorrectsAStaleTag(t *testing.T) {
	r := newRig(t)
	r.write(r.n2, "app:1", "old")
	current := r.write(r.n1, "app:1", "new")
	r.provide(r.n2, "app:1")
	r.provide(r.n2, "app:1")
	equal(t, "the tag on n2", idOn(r.n2, "app:1"), current.ID)
	equal(t, "loads, of which one wrote the old image", r.n2.Sim.Requests(simengine.ImageLoad), 2)
}

func TestKeeperHoldsOnToTheImageThatItFirstChose(t *testing.T) {
	r := newRig(t)
	first := r.write(r.n1, "app:1", "first")
	keeper := r.images.Provider.NewKeeper()
	_, err := keeper.Choose("app:1")
	check(t, err)
	r.write(r.n1, "app:1", "second")

	choice, err := keeper.Choose("app:1")
	check(t, err)
	equal(t, "the image after its tag has moved", choice.Available[0].Original, first.ID)
	_, err = r.images.Remover.Remove(t.Context(), first.ID, RemoveOptions{})
	wantError(t, err, pendingUser)

	keeper.Release()
	_, err = r.images.Remover.Remove(t.Context(), first.ID, RemoveOptions{})
	check(t, err)
}

func TestImageThatIsBeingRemovedCannotBeChosen(t *testing.T) {
	r := newRig(t)
	app := r.write(r.n1, "app:1", "app")
	pinned, end := r.images.Provider.retainer.beginRemoval(r.images.Catalog.EntryOf(app.ID))
	defer end()
	equal(t, "pinned", pinned, false)
	choice, err := r.images.Provider.NewKeeper().Choose("app:1")
	check(t, err)
	equal(t, "available images", len(choice.Available), 0)
}

func TestPullGoesToTheNodeThatMissedTheImage(t *testing.T) {
	r := newRig(t)
	equal(t, "a 404", errdefs.IsNotFound(r.choose("absent:1").MissingOn(r.n2.Engine)), true)
	pull := func(ref string) error {
		return r.images.Puller.Pull(t.Context(), pullCall(ref, engine.Platform{}), ref, r.n1.Engine, discardProgress)
	}
	wantError(t, pull("absent:1"), "") // the simulated registry is empty
	equal(t, "pulls on the node that missed it", r.n2.Sim.Requests(simengine.ImagePull), 1)
	wantError(t, pull("other:1"), "")
	equal(t, "pulls on the builder", r.n1.Sim.Requests(simengine.ImagePull), 1)
}

func TestPreparedBuilderHasTheLocalTagsAndNoStaleOne(t *testing.T) {
	r := newRig(t)
	r.write(r.n2, "moved:1", "old")
	moved, base := r.write(r.n1, "moved:1", "new"), r.write(r.n1, "base:1", "base")
	wantError(t, r.images.BaseImages.LackingOn(r.n2.Engine).Check("docker.io/library/base:1"), "could not be brought")

	check(t, r.images.BaseImages.Prepare(t.Context(), r.n2.Engine))
	equal(t, "the tag that had moved", idOn(r.n2, "moved:1"), moved.ID)
	equal(t, "the tag that was missing", idOn(r.n2, "base:1"), base.ID)
	equal(t, "lacking tags", len(r.images.BaseImages.LackingOn(r.n2.Engine)), 0)
}

func TestCopyThatLosesAMovedTagGetsAHiddenOne(t *testing.T) {
	r := newRig(t)
	old := r.write(r.n2, "app:1", "old")
	r.write(r.n1, "app:1", "new")
	check(t, r.images.Provider.retainer.removeStaleTag(t.Context(), r.n2.Engine, "app:1"))
	equal(t, "the stale tag", idOn(r.n2, "app:1"), "")
	left := catalog.HeldBy(r.n2.Engine, old.ID)
	equal(t, "the old image is kept", left != nil && left.Kept, true)
}

func TestKeeperThatIsReleasedTwiceLeavesNothingPinned(t *testing.T) {
	r := newRig(t)
	app := r.write(r.n1, "app:1", "app")
	keeper := r.images.Provider.NewKeeper()
	_, err := keeper.Choose("app:1")
	check(t, err)
	equal(t, "pinned while it is kept", r.images.Provider.retainer.isPinned(app), true)
	keeper.Release()
	keeper.Release()
	equal(t, "pinned afterwards", r.images.Provider.retainer.isPinned(app), false)
}
