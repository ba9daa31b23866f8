package lookup

import (
	"slices"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const key passport.Key = "key"

// hidingRig is an inventory that goes by a Hidden.
type hidingRig struct {
	*Hidden
	t      *testing.T
	listed *inventory.Inventory
	// afterChange is called after each change to the inventory.
	afterChange func()
}

func newHidingRig(t *testing.T) *hidingRig {
	r := &hidingRig{t: t, listed: inventory.New(), afterChange: func() {}}
	log, _ := logtest.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	r.check(err)
	t.Cleanup(func() { r.check(shared.Close()) })
	r.Hidden = &Hidden{Store: shared, Engines: &view.Roster{}}
	return r
}

func (r *hidingRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// addNode adds a node that has one container, and returns that.
func (r *hidingRig) addNode(name string, carried passport.Passport) *view.Container {
	n := enginetest.New(r.t, name)
	n.PassportKey = key
	n.OnContainer = func(was, is *view.Container) {
		if is != nil && r.Hides(is) {
			is = nil
		}
		r.listed.Replace(was, is)
		r.afterChange()
	}
	labels := map[string]string{label.Passport: key.Sign(carried, "ID-"+name)}
	r.check(n.Sim.Preload(simengine.Container{Name: "web", State: "created", Labels: labels}))
	r.Engines.Add(n.Watch().Engine)
	return n.Engine.Mirror.Containers()[0]
}

func (r *hidingRig) record(id string, move *store.Move) {
	r.check(r.Store.Homes.Put(r.t.Context(), store.Home{Kind: store.ContainerKind, Name: id, Move: move}))
}

// nodes returns the nodes whose container is in the inventory.
func (r *hidingRig) nodes() (names []string) {
	for _, c := range r.listed.AllNamed("web") {
		names = append(names, c.Engine.Name())
	}
	slices.Sort(names)
	return names
}

// A manager that replays its log passes through states of the store that it never looks at.
func TestInventoryFollowsTheReplacedContainersWhateverCameBetween(t *testing.T) {
	r := newHidingRig(t)
	c := r.addNode("n1", passport.Passport{})
	replace := func() {
		r.check(r.Store.Tasks.Change(t.Context(), store.TaskChange{PutReplaced: &store.Replaced{ContainerID: c.ID}}))
	}
	putAway := func() { r.check(r.Store.Tasks.Change(t.Context(), store.TaskChange{DropReplaced: c.ID})) }
	for _, step := range []struct {
		name   string
		change func()
		listed int
	}{
		{"replaced", replace, 0},
		{"put away", putAway, 1},
		{"read while it was replaced", func() { replace(); c.Engine.Mirror.Republish(c.ID); putAway() }, 1},
		{"replaced again", replace, 0},
		{"read while it was none", func() { putAway(); c.Engine.Mirror.Republish(c.ID); replace() }, 0},
	} {
		step.change()
		r.Sync()
		if got := len(r.listed.WithID(c.ID)); got != step.listed {
			t.Errorf("%s: the container is listed %d times, want %d", step.name, got, step.listed)
		}
	}
}

func TestRecordOfAMoveHidesOneOfTheTwoAndNeverBoth(t *testing.T) {
	r := newHidingRig(t)
	original := r.addNode("n1", passport.Passport{})
	r.addNode("n2", passport.Passport{Past: &passport.Past{
		ID: original.ID, Move: "m", From: "ID-n1", Original: original.ID,
	}})
	r.afterChange = func() {
		if c, err := r.listed.Find(original.ID); err != nil || c.PublicID() != original.ID {
			t.Errorf("for a moment, the ID does not mean one container: %v", err)
		}
	}
	defer func() { r.afterChange = func() {} }() // The nodes leave at the end.
	states := []struct {
		name string
		move *store.Move
		want []string
	}{
		{"no record", nil, []string{"n1", "n2"}},
		{"copying", &store.Move{ID: "m", From: "ID-n1", To: "ID-n2"}, []string{"n1"}},
		{"committed", &store.Move{ID: "m", From: "ID-n1", To: "ID-n2", Digest: "0"}, []string{"n2"}},
		{"unconfirmed", &store.Move{ID: "m", From: "ID-n1", To: "ID-n2", Unconfirmed: true}, []string{"n1", "n2"}},
		{"another move", &store.Move{ID: "other", From: "ID-n1", To: "ID-n2"}, []string{"n1", "n2"}},
	}
	// A replica may see any state after any other.
	for _, first := range states {
		for _, next := range states {
			r.record(original.ID, first.move)
			r.Sync()
			r.record(original.ID, next.move)
			r.Sync()
			if got := r.nodes(); !slices.Equal(got, next.want) {
				t.Errorf("%s, then %s: it is listed on %v, want %v", first.name, next.name, got, next.want)
			}
		}
	}
}
