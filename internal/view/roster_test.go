package view

import (
	"slices"
	"testing"
)

func TestRosterHasOneEngineForEachIDInOrder(t *testing.T) {
	pool := NewPool(Policy{})
	var r Roster
	for _, node := range [][2]string{{"c", "old"}, {"a", "b"}, {"d", "gone"}, {"b", "beta"}, {"c", "new"}} {
		r.Add(pool.New(node[0], node[1], "", nil))
	}
	r.Remove(r.ByID("d"))
	r.Remove(pool.New("absent", "", "", nil))

	var listed []string
	for _, e := range r.All() {
		listed = append(listed, e.ID+"="+e.Name())
	}
	if want := []string{"a=b", "b=beta", "c=new"}; !slices.Equal(listed, want) {
		t.Errorf("the roster has %q, want %q", listed, want)
	}
	if r.Named("b").ID != "a" || r.Named("c").ID != "c" || r.Named("") != nil || r.ByID("d") != nil {
		t.Error("a lookup must try names first and then IDs, and find nothing that was removed")
	}
}
