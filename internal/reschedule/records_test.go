package reschedule

import (
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRecords returns records on a store of their own, which has the given tasks. There are no engines.
func newRecords(t *testing.T, tasks ...store.Task) *records {
	t.Helper()
	log, _ := logtest.NewNullLogger()
	s, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	for _, task := range tasks {
		check(t, s.Tasks.Change(t.Context(), store.TaskChange{Put: &task}))
	}
	runs := NewRunTracker(s, new(view.Roster), "", log)
	b := &base{cluster: noCluster{}, store: s, runs: runs, log: log}
	return &records{base: b, term: t.Context()}
}

// noCluster has only the method that a write to the store calls.
type noCluster struct{ Cluster }

func (noCluster) ReplacedChanged() {}

func TestLateChangeLeavesAReplacementAlone(t *testing.T) {
	original := store.Task{SwarmID: "s1", ContainerID: "c1", NodeID: "n1", Running: true}
	moved := store.Task{SwarmID: "s1", ContainerID: "c2", NodeID: "n2", Running: true}
	r := newRecords(t, original)
	check(t, r.write(original, store.TaskChange{Put: &moved, PutReplaced: asReplaced(original, forced)}))

	check(t, r.recordEnd(original))
	check(t, r.drop(original))
	if got, ok := r.store.Tasks.Get("s1"); !ok || !got.Running || got.ContainerID != "c2" {
		t.Errorf("the task is %+v after changes that were meant for its original", got)
	}

	check(t, r.drop(moved))
	check(t, r.recordEnd(moved))
	if got, ok := r.store.Tasks.Get("s1"); ok {
		t.Errorf("a late change has brought back %+v", got)
	}
}

func TestTaskWaitsUntilWhatItNeedsHasMovedAndStarted(t *testing.T) {
	web := store.Task{SwarmID: "web", NodeID: "n1", Installation: "i1", Needs: []string{"db", "removed"}}
	db := store.Task{SwarmID: "db", Name: "db", ContainerID: "c1"}
	r := newRecords(t, db)
	p := planner{base: r.base}
	for name, tc := range map[string]struct {
		nodeID, installation string
		starting, waits      bool
	}{
		"it is still beside the task":           {"n1", "i1", false, true},
		"it has moved, but not started":         {"n2", "i2", true, true},
		"it runs on another node":               {"n2", "i2", false, false},
		"it runs on the same node's new engine": {"n1", "i2", false, false},
	} {
		check(t, r.update(db, func(db *store.Task) {
			db.NodeID, db.Installation, db.Starting = tc.nodeID, tc.installation, tc.starting
		}))
		if reason := p.dependencyBlocker(web); strings.Contains(reason, "depends on db") != tc.waits {
			t.Errorf("%s: the reason to wait is %q", name, reason)
		}
	}
}
