package prune_test

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func threeEngines(t *testing.T) (engines []*view.Engine) {
	for _, name := range []string{"alpha", "alpha-2", "beta"} {
		engines = append(engines, enginetest.New(t, name).Watch().Engine)
	}
	return engines
}

// oneObject reports that an object of 10 bytes, named after the engine, was deleted.
func oneObject(e *view.Engine) prune.Report {
	return prune.Report{Deleted: []json.RawMessage{json.RawMessage(strconv.Quote(e.Name()))}, SpaceReclaimed: 10}
}

func expectReport(t *testing.T, report prune.Report, space uint64, deleted ...string) {
	t.Helper()
	if diff := cmp.Diff(deleted, report.Strings(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("deleted (-want +got):\n%s", diff)
	}
	if report.SpaceReclaimed != space {
		t.Errorf("reclaimed %d bytes, want %d", report.SpaceReclaimed, space)
	}
}

func TestNodeFilterChoosesEnginesAndOnlyTheOtherFiltersReachThem(t *testing.T) {
	for _, tc := range []struct {
		name        string
		nodes, want []string
	}{
		{"none", nil, []string{"alpha", "alpha-2", "beta"}},
		{"a whole name, since this deletes", []string{"alpha"}, []string{"alpha"}},
		{"a name or an ID", []string{"alpha-2", "ID-beta"}, []string{"alpha-2", "beta"}},
		{"an unknown node", []string{"gamma"}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			args := filters.NewArgs(filters.Arg("label", "job"))
			for _, node := range tc.nodes {
				args.Add("node", node)
			}
			report, err := prune.Across(threeEngines(t), args, func(e *view.Engine, rest filters.Args) (prune.Report, error) {
				if got, _ := filters.ToJSON(rest); got != `{"label":{"job":true}}` {
					t.Errorf("%s got the filters %s", e.Name(), got)
				}
				return oneObject(e), nil
			})
			if err != nil {
				t.Fatal(err)
			}
			expectReport(t, report, 10*uint64(len(tc.want)), tc.want...)
		})
	}
}

func TestFailureNamesItsNodeAndKeepsWhatTheOthersDeleted(t *testing.T) {
	engines := threeEngines(t)
	report, err := prune.Across(engines, filters.NewArgs(), func(e *view.Engine, _ filters.Args) (prune.Report, error) {
		if e.Name() == "alpha" {
			refusal := &engine.RefusalError{Status: http.StatusConflict, Message: "a prune operation is already running"}
			return prune.Report{}, refusal
		}
		return oneObject(e), nil
	})
	if want := "node alpha: a prune operation is already running"; !errdefs.IsConflict(err) || err.Error() != want {
		t.Errorf("got %v, want the conflict %q", err, want)
	}
	expectReport(t, report, 20, "alpha-2", "beta")
}

func TestBadFilterIsRefusedOnceInAnEnginesWords(t *testing.T) {
	const complaint = "invalid filter 'colour'"
	_, err := prune.Across(threeEngines(t), filters.NewArgs(), func(*view.Engine, filters.Args) (prune.Report, error) {
		return prune.Report{}, &engine.RefusalError{Status: http.StatusBadRequest, Message: complaint}
	})
	if !errdefs.IsInvalidArgument(err) || err.Error() != complaint {
		t.Errorf("got %v, want only %q", err, complaint)
	}
}

func TestOnPassesTheFiltersAndReadsTheReport(t *testing.T) {
	n := enginetest.New(t, "alpha").Watch()
	err := n.Sim.Preload(simengine.Container{State: "exited"},
		simengine.Container{State: "exited", Labels: map[string]string{"job": ""}})
	if err != nil {
		t.Fatal(err)
	}
	job := n.Sim.Containers()[0].ID
	for _, want := range [][]string{{job}, nil} { // the second answer has null for its list
		args := filters.NewArgs(filters.Arg("label", "job"))
		report, err := prune.On(t.Context(), n.Engine, "/containers/prune", "ContainersDeleted", args)
		if err != nil {
			t.Fatal(err)
		}
		expectReport(t, report, 0, want...)
	}
}

func TestAPruneDoesNotWaitForEverForAMove(t *testing.T) {
	e := enginetest.New(t, "alpha").Watch().Engine
	synctest.Test(t, func(t *testing.T) {
		var gate locality.Gate
		moving, err := gate.Enter(t.Context(), []string{locality.Stopped(e)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = prune.Exclude(t.Context(), &gate, e)
		if !errdefs.IsConflict(err) || !strings.Contains(err.Error(), "node alpha was not pruned, since things are moving") {
			t.Errorf("a prune during a move got %v", err)
		}
		moving.Release()
		if _, err := prune.Exclude(t.Context(), &gate, e); err != nil {
			t.Errorf("a prune after the move got %v", err)
		}
	})
}
