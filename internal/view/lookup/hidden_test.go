package lookup

import (
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// A manager that replays its log passes through states of the store that it never looks at.
func TestInventoryFollowsTheReplacedContainersWhateverCameBetween(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log, _ := logtest.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	check(err)
	t.Cleanup(func() { check(shared.Close()) })

	replaced, listed, n := &Replaced{Store: shared, Engines: &view.Roster{}}, inventory.New(), enginetest.New(t, "n1")
	n.OnContainer = func(was, is *view.Container) {
		if is != nil && replaced.Hides(is.ID) {
			is = nil
		}
		listed.Replace(was, is)
	}
	check(n.Sim.Preload(simengine.Container{Name: "web", Image: "busybox"}))
	id := n.Sim.Containers()[0].ID
	replaced.Engines.Add(n.Watch().Engine)

	replace := func() {
		check(shared.Tasks.Change(t.Context(), store.TaskChange{PutReplaced: &store.Replaced{ContainerID: id}}))
	}
	putAway := func() { check(shared.Tasks.Change(t.Context(), store.TaskChange{DropReplaced: id})) }
	for _, step := range []struct {
		name   string
		change func()
		listed int
	}{
		{"replaced", replace, 0},
		{"put away", putAway, 1},
		{"read while it was replaced", func() { replace(); n.Engine.Mirror.Republish(id); putAway() }, 1},
		{"replaced again", replace, 0},
		{"read while it was none", func() { putAway(); n.Engine.Mirror.Republish(id); replace() }, 0},
	} {
		step.change()
		replaced.Sync()
		if got := len(listed.WithID(id)); got != step.listed {
			t.Errorf("%s: the container is listed %d times, want %d", step.name, got, step.listed)
		}
	}
}
