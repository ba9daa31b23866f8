package store

import (
	"fmt"
	"sync"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func TestNames(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	// The SHA-256 of "b" begins 3e23, of "c" 2e7d, and of "d" 18ac.
	steps := []struct{ why, id, wish, want string }{
		{"a free name", "a", "web", "web"},
		{"another's name", "b", "web", "web-3e23"},
		{"the same wish again", "b", "web", "web-3e23"},
		{"another's ID", "c", "a", "a-2e7d"},
		{"its own ID", "c", "c", "c"},
		{"a known node and another's name", "c", "web", "c"},
		{"a known node and no wish", "c", "", "c"},
		{"a new node and no wish", "d", "", "node-18ac"},
		{"a new name", "a", "db", "db"},
		{"a name that has come free", "b", "web", "web"},
	}
	for _, step := range steps {
		got := register(t, s, Node{ID: step.id, Name: step.wish, Addr: step.why})
		want := Node{ID: step.id, Name: step.want, Addr: step.why}
		if stored, _ := s.Node(step.id); got != want || stored != want {
			t.Errorf("got %v and stored %v, want %v", got, stored, want)
		}
	}

	_, err := s.RegisterNode(t.Context(), Node{Name: "web"})
	wantError(t, err, "no ID")
}

func TestSuffixIsNeverAnothersName(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	register(t, s, Node{ID: "a", Name: "web"})
	register(t, s, Node{ID: "squatter", Name: "web-3e23"})
	if got := register(t, s, Node{ID: "b", Name: "web"}); got.Name == "web" || got.Name == "web-3e23" {
		t.Errorf("got the name %s", got.Name)
	}
}

func TestNoChangeWritesNothing(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	wishes := []Node{{"a", "web", "a:1"}, {"b", "web", "b:1"}}
	for _, wish := range wishes {
		register(t, s, wish)
	}
	before := s.replica.raft.LastIndex()
	for _, wish := range wishes {
		register(t, s, wish)
	}
	must(t, s.RemoveNode(t.Context(), "unknown"))
	if written := s.replica.raft.LastIndex() - before; written > 0 {
		t.Errorf("wrote %d entries", written)
	}
}

func TestThousandClonesRegisterAtOnce(t *testing.T) {
	const clones = 1000
	s := mustOpen(t, t.TempDir())
	writes := func() int64 {
		stats := s.replica.disk.database.(checksummed).database.(*raftboltdb.BoltStore).Stats()
		return stats.TxStats.GetWrite()
	}
	before := writes()
	var callers sync.WaitGroup
	for i := range clones {
		callers.Go(func() {
			if _, err := s.RegisterNode(t.Context(), Node{ID: fmt.Sprint(i), Name: "ubuntu"}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()

	names := map[string]bool{}
	for _, node := range s.Nodes() {
		names[node.Name] = true
	}
	if len(names) != clones || !names["ubuntu"] {
		t.Errorf("%d names, want %d with the plain one among them", len(names), clones)
	}
	// A transaction for each caller would write four pages or more apiece.
	if pages := writes() - before; pages > 3*clones {
		t.Errorf("wrote %d pages: the callers did not share transactions", pages)
	}
}
