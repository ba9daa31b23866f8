package volumes_test

import (
	"slices"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withPending returns a service for one node, with the pending volume "data".
func withPending(t *testing.T) (*volumes.Service, *view.Engine) {
	t.Parallel()
	log, _ := test.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	must(t, err)
	t.Cleanup(func() { must(t, shared.Close()) })
	engines, e := &view.Roster{}, enginetest.New(t, "a").Watch().Engine
	engines.Add(e)
	register := homes.NewRegister(engine.Volume, engines, shared, log)
	s := &volumes.Service{
		Engines: engines, Homes: register, Gate: &locality.Gate{}, Events: &eventlog.Log{}, Store: shared, Log: log,
	}
	_, err = s.Create(t.Context(), []byte(`{"Name":"data","Labels":{"app":"shop"}}`))
	must(t, err)
	return s, e
}

func TestPendingVolumeIsCreatedWithItsOwnRequestForItsFirstContainer(t *testing.T) {
	s, e := withPending(t)
	inspect := engine.Call{Path: "/volumes/data"}
	if _, err := e.Fetch(t.Context(), inspect); !errdefs.IsNotFound(err) {
		t.Fatalf("before any container, the engine's inspect gave %v", err)
	}
	need, _ := s.Need(volume.CreateOptions{Name: "data"})
	must(t, need.Provide(t.Context(), e))
	described, err := e.FetchJSON(t.Context(), inspect)
	must(t, err)
	if described.Get("Labels.app").Str != "shop" {
		t.Errorf("the engine has %s", described.Raw)
	}
}

func TestPendingVolumeBehavesLikeAnyOther(t *testing.T) {
	s, _ := withPending(t)
	listed, err := s.List(filters.NewArgs(filters.Arg("label", "app=shop")))
	must(t, err)
	if len(listed) != 1 || gjson.Get(listed[0], "Name").Str != "data" {
		t.Errorf("the list is %v", listed)
	}
	if _, err := s.Create(t.Context(), []byte(`{"Name":"data","Driver":"nfs"}`)); !errdefs.IsConflict(err) {
		t.Errorf("a create with another driver gave %v", err)
	}
	must(t, s.Remove(t.Context(), "data", false))
	if _, err := s.Inspect(t.Context(), "data"); !errdefs.IsNotFound(err) {
		t.Errorf("an inspect after the removal gave %v", err)
	}
}

func TestPendingVolumeWithANameIsPrunedOnlyWithAll(t *testing.T) {
	s, _ := withPending(t)
	for _, step := range []struct {
		all  string
		want []string
	}{{"false", nil}, {"true", []string{"data"}}} {
		report, err := s.Prune(t.Context(), filters.NewArgs(filters.Arg("all", step.all)))
		must(t, err)
		if got := report.Strings(); !slices.Equal(got, step.want) {
			t.Errorf("all=%s pruned %v", step.all, got)
		}
	}
}
