package store

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	logtest "github.com/sirupsen/logrus/hooks/test"
)

func TestEmptyTableIsNotStoredAsNull(t *testing.T) {
	encoded, err := newState().encode()
	must(t, err)
	var tables map[string]json.RawMessage
	must(t, json.Unmarshal(encoded, &tables))
	for name, table := range tables {
		if string(table) == "null" {
			t.Errorf("table %s would be nil after a snapshot", name)
		}
	}
}

func TestOfflineDumpHasSnapshotAndLog(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	register(t, s.Nodes, Node{ID: "a", Name: "before"})
	s = compact(t, s, dir)
	register(t, s.Nodes, Node{ID: "b", Name: "after"})
	want, err := s.Dump(t.Context())
	must(t, err)
	must(t, s.Close())

	got, err := ReadOffline(dir)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-running +stopped:\n%s", diff)
	}
}

func TestDumpSuitsOnlyItsOwnManagers(t *testing.T) {
	for _, test := range []struct {
		dump Dump
		fits bool
	}{
		{Dump{Format: NewestFormat, Managers: []string{"m1"}, State: []byte(`{}`)}, true},
		{Dump{Format: NewestFormat, Managers: []string{"m2"}, State: []byte(`{}`)}, false},
		{Dump{Format: NewestFormat, Managers: []string{"m1"}, State: []byte(`{"removed":{"m1":true}}`)}, false},
		{Dump{Format: NewestFormat, Managers: []string{"m1"}, State: nil}, false},
		{Dump{Format: NewestFormat + 1, Managers: []string{"m1"}, State: []byte(`{}`)}, false},
	} {
		if err := test.dump.Check("m1"); (err == nil) != test.fits {
			t.Errorf("format %d, managers %s, state %s: error %v", test.dump.Format, test.dump.Managers, test.dump.State, err)
		}
	}
}

func TestRebuiltStoreKnowsHowFarItsStateGoes(t *testing.T) {
	recovered, restored := t.TempDir(), t.TempDir()
	primary := openFounder(t, recovered)
	replica := addVoter(t, primary, t.TempDir())
	if _, restored := primary.Restored(); restored {
		t.Error("a new store counts as restored")
	}
	before := time.Now()
	must(t, primary.Builders.Put(t.Context(), "ada", "a"))
	after := time.Now()
	must(t, errors.Join(primary.Close(), replica.Close()))

	log, _ := logtest.NewNullLogger()
	id := primary.Raft.ID()
	dump, err := ReadOffline(recovered)
	must(t, err)
	must(t, Restore(restored, id, dump, dump.AsOf, log))
	must(t, errors.Join(Recover(recovered, id, log), Recover(recovered, id, log)))
	for _, dir := range []string{restored, recovered} {
		s, err := tryOpen(t, dir, id)
		must(t, err)
		if r, ok := s.Restored(); !ok || r.AsOf.Before(before) || r.AsOf.After(after) || r.At.Before(after) {
			t.Errorf("the last write was between %v and %v, and the restoration is %+v", before, after, r)
		}
	}
}

func TestRecoveryMarksAMoveThatMayHaveBeenCommitted(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	must(t, s.Homes.Put(t.Context(), Home{Kind: "volume", Name: "data", Move: &Move{From: "a", To: "b"}}))
	if move := compact(t, s, dir).Homes.Get("volume", "data").Move; !move.Unconfirmed {
		t.Errorf("the move is %+v", move)
	}
}
