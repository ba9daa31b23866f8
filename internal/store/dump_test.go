package store

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEmptyTableIsNotStoredAsNull(t *testing.T) {
	dump, err := newMachine().dump(nil)
	must(t, err)
	var tables map[string]json.RawMessage
	must(t, json.Unmarshal(dump.State, &tables))
	for name, table := range tables {
		if string(table) == "null" {
			t.Errorf("table %s would be nil after a snapshot", name)
		}
	}
}

func TestOfflineDumpHasSnapshotAndLog(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	register(t, s, Node{ID: "a", Name: "before"})
	must(t, s.replica.raft.Snapshot().Error())
	register(t, s, Node{ID: "b", Name: "after"})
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
		{Dump{NewestFormat, []string{"m1"}, []byte(`{}`)}, true},
		{Dump{NewestFormat, []string{"m2"}, []byte(`{}`)}, false},
		{Dump{NewestFormat, []string{"m1"}, []byte(`{"removed":{"m1":true}}`)}, false},
		{Dump{NewestFormat, []string{"m1"}, nil}, false},
		{Dump{NewestFormat + 1, []string{"m1"}, []byte(`{}`)}, false},
	} {
		if err := test.dump.Check("m1"); (err == nil) != test.fits {
			t.Errorf("format %d, managers %s, state %s: error %v", test.dump.Format, test.dump.Managers, test.dump.State, err)
		}
	}
}
