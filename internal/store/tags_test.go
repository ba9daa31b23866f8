package store

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTagIndexFollowsMovesAndSurvivesASnapshot(t *testing.T) {
	meaning := func(name, fingerprint string) Tag {
		return Tag{Name: name, Images: []TaggedImage{{Platform: "linux/amd64", Fingerprint: fingerprint}}}
	}
	removed := Tag{Name: "removed:1", LeftOn: []string{"n1"}}
	table := newTagRows()
	for _, tag := range []Tag{
		meaning("moved:1", "old"), meaning("removed:1", "old"), meaning("forgotten:1", "new"), meaning("kept:1", "new"),
		meaning("moved:1", "new"), removed,
		{Name: "forgotten:1"},
	} {
		table.put(tag)
	}
	snapshot, err := json.Marshal(table)
	if err != nil {
		t.Fatal(err)
	}
	restored := newTagRows()
	if err := json.Unmarshal(snapshot, restored); err != nil {
		t.Fatal(err)
	}

	want := []Tag{meaning("kept:1", "new"), meaning("moved:1", "new"), removed}
	for name, got := range map[string]*tagRows{"live": table, "restored": restored} {
		if diff := cmp.Diff(want, got.list(maps.Keys(got.byName))); diff != "" {
			t.Errorf("the %s records (-want +got):\n%s", name, diff)
		}
		if diff := cmp.Diff(index{"new": {"kept:1": true, "moved:1": true}}, got.byKey); diff != "" {
			t.Errorf("the %s index (-want +got):\n%s", name, diff)
		}
	}
}
