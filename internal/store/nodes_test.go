package store

import (
	"fmt"
	"sync"
	"testing"
)

func TestNames(t *testing.T) {
	nodes := NodeTable{inMemory()}
	// The SHA-256 of "b" begins 3e23, of "c" 2e7d, and of "d" 18ac.
	steps := []struct{ why, id, request, want string }{
		{"a free name", "a", "web", "web"},
		{"another's name", "b", "web", "web-3e23"},
		{"the same request again", "b", "web", "web-3e23"},
		{"another's ID", "c", "a", "a-2e7d"},
		{"its own ID", "c", "c", "c"},
		{"a known node and another's name", "c", "web", "c"},
		{"a known node and no request", "c", "", "c"},
		{"a new node and no request", "d", "", "node-18ac"},
		{"a new name", "a", "db", "db"},
		{"a name that has come free", "b", "web", "web"},
	}
	for _, step := range steps {
		got := register(t, nodes, Node{ID: step.id, Name: step.request, Addr: step.why})
		want := Node{ID: step.id, Name: step.want, Addr: step.why}
		if stored, _ := nodes.Get(step.id); got != want || stored != want {
			t.Errorf("got %v and stored %v, want %v", got, stored, want)
		}
	}

	_, err := nodes.Register(t.Context(), Node{Name: "web"})
	wantError(t, err, "no ID")
}

func TestSuffixIsNeverAnothersName(t *testing.T) {
	nodes := NodeTable{inMemory()}
	register(t, nodes, Node{ID: "a", Name: "web"})
	register(t, nodes, Node{ID: "squatter", Name: "web-3e23"})
	if got := register(t, nodes, Node{ID: "b", Name: "web"}); got.Name == "web" || got.Name == "web-3e23" {
		t.Errorf("got the name %s", got.Name)
	}
}

func TestNoChangeWritesNothing(t *testing.T) {
	nodes := NodeTable{inMemory()}
	log := nodes.log.(*directLog)
	requests := []Node{{"a", "web", "a:1"}, {"b", "web", "b:1"}}
	for _, request := range requests {
		register(t, nodes, request)
	}
	before := log.entries
	for _, request := range requests {
		register(t, nodes, request)
	}
	must(t, nodes.Remove(t.Context(), "unknown"))
	if written := log.entries - before; written > 0 {
		t.Errorf("wrote %d entries", written)
	}
}

func TestThousandClonesRegisterAtOnce(t *testing.T) {
	const clones = 1000
	nodes := mustOpen(t, t.TempDir()).Nodes
	var callers sync.WaitGroup
	for i := range clones {
		callers.Go(func() {
			if _, err := nodes.Register(t.Context(), Node{ID: fmt.Sprint(i), Name: "ubuntu"}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()

	names := map[string]bool{}
	for _, node := range nodes.All() {
		names[node.Name] = true
	}
	if len(names) != clones || !names["ubuntu"] {
		t.Errorf("%d names, want %d with the plain one among them", len(names), clones)
	}
}
