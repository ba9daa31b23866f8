package homes_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/events"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRegister returns a register of volumes for two healthy nodes.
func newRegister(t *testing.T) (r *homes.Register, a, b *view.Engine) {
	t.Parallel()
	log, _ := test.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	must(t, err)
	t.Cleanup(func() { must(t, shared.Close()) })
	engines := &view.Roster{}
	a, b = enginetest.New(t, "a").Watch().Engine, enginetest.New(t, "b").Watch().Engine
	engines.Add(a)
	engines.Add(b)
	return homes.NewRegister(engine.Volume, engines, shared, log), a, b
}

func volumeOn(e *view.Engine, name string, labels map[string]string) []*view.Resource {
	return []*view.Resource{{Engine: e, Kind: engine.Volume, Name: name, Local: true, Labels: labels}}
}

func expectOn(t *testing.T, r *homes.Register, when string, want ...*view.Engine) {
	t.Helper()
	if got := homes.Engines(r.Copies("data")); !slices.Equal(got, want) {
		t.Errorf("%s, the volume is on %q, want %q", when, view.Names(got), view.Names(want))
	}
}

func TestOnlyAHealthyNodeCanShowThatAVolumeIsGone(t *testing.T) {
	r, a, b := newRegister(t)
	both := slices.Concat(volumeOn(a, "data", nil), volumeOn(b, "data", nil))
	r.Replace(nil, both)
	r.Sync(t.Context())

	a.Watcher.GiveUp(errors.New("cut off"))
	r.Replace(both, nil)
	r.Sync(t.Context())
	expectOn(t, r, "after both nodes stopped showing it", a)
}

func TestAnonymousVolumesAreNotRecorded(t *testing.T) {
	r, a, _ := newRegister(t)
	name := engine.RandomID()
	r.Replace(nil, volumeOn(a, name, nil))
	r.Sync(t.Context())
	if nodes := r.Home(name).Nodes; len(nodes) > 0 {
		t.Errorf("the store has it on %v", nodes)
	}
}

func TestRefusedCreateLeavesNoRecord(t *testing.T) {
	r, a, _ := newRegister(t)
	refusal := &engine.RefusalError{Status: http.StatusBadRequest, Message: "no"}
	err := r.Create(t.Context(), a, r.Home("data"), func() error {
		if !slices.Contains(r.Home("data").Nodes, a.ID) {
			t.Error("the engine was called before the store was written")
		}
		return refusal
	})
	if nodes := r.Home("data").Nodes; !errors.Is(err, refusal) || len(nodes) > 0 {
		t.Errorf("got %v, and the store has it on %v", err, nodes)
	}
}

func TestMoveShowsOneCopyAtATime(t *testing.T) {
	r, a, b := newRegister(t)
	r.Replace(nil, volumeOn(a, "data", nil))
	record := func(on *view.Engine, digest string) {
		home := r.Home("data")
		home.Nodes, home.Move = []string{on.ID}, &store.Move{ID: "m", From: a.ID, To: b.ID, Digest: digest}
		must(t, r.Put(t.Context(), home))
	}
	record(a, "")
	r.Replace(nil, volumeOn(b, "data", map[string]string{label.Move: "m"}))
	expectOn(t, r, "during the copy", a)
	record(b, "digest")
	expectOn(t, r, "after the commit", b)
	must(t, r.EndMove(t.Context(), "data"))
	expectOn(t, r, "after a move that kept the original", a, b)
}

func TestEachQuietCallAbsorbsOneEvent(t *testing.T) {
	r, a, b := newRegister(t)
	call := engine.Call{Method: http.MethodPost, Path: "/volumes/create"}.WithJSON(`{"Name":"data"}`)
	_, err := r.Quietly(t.Context(), a, events.ActionCreate, "data", call)
	must(t, err)
	event := &view.Event{Message: events.Message{Action: events.ActionCreate, Actor: events.Actor{ID: "data"}}}
	got := []bool{r.Absorb(b, event), r.Absorb(a, event), r.Absorb(a, event)}
	if !slices.Equal(got, []bool{false, true, false}) {
		t.Errorf("absorbed from another node, from the node, and again: %v", got)
	}
}
