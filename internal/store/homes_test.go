package store

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestChangeToSeveralHomesAndTasksIsOneWrite(t *testing.T) {
	shared := inMemory()
	homes, tasks := HomeTable{shared}, TaskTable{shared}
	task := Task{SwarmID: "s", Name: "web", ContainerID: "c1", NodeID: "a"}
	must(t, tasks.Change(t.Context(), TaskChange{Put: &task}))
	must(t, homes.Put(t.Context(), Home{Kind: "volume", Name: "still", Nodes: []string{"a"}}))
	before := shared.log.(*directLog).entries

	move, other := &Move{ID: "m", From: "a", To: "b", Digest: "d"}, &Move{ID: "other", From: "b", To: "a"}
	rows := []Home{
		{Kind: ContainerKind, Name: "c1", Move: move},
		{Kind: "volume", Name: "data", Nodes: []string{"b"}, Move: move},
		{Kind: "volume", Name: "logs", Nodes: []string{"b"}, Move: other},
	}
	task.ContainerID, task.NodeID, task.Alias = "c2", "b", "c1"
	must(t, homes.Change(t.Context(), HomesChange{Homes: rows, Tasks: []Task{task}}))

	if writes := shared.log.(*directLog).entries - before; writes != 1 {
		t.Errorf("it took %d writes", writes)
	}
	moves := homes.Moves()
	slices.SortFunc(moves["m"], func(a, b Home) int { return strings.Compare(a.Name, b.Name) })
	if diff := cmp.Diff(map[string][]Home{"m": rows[:2], "other": rows[2:]}, moves); diff != "" {
		t.Errorf("the moves (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]Task{task}, tasks.OnNode("b")); diff != "" || len(tasks.OnNode("a")) > 0 {
		t.Errorf("the old node has the tasks %v, and the new one (-want +got):\n%s", tasks.OnNode("a"), diff)
	}

	must(t, homes.Change(t.Context(), HomesChange{Homes: []Home{{Kind: ContainerKind, Name: "c1"}}}))
	if left := homes.All(ContainerKind); len(left) > 0 {
		t.Errorf("a container that does not move has a record: %v", left)
	}
}

func TestNothingOfMovesIsStoredInTheFirstFormat(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	s.machine.mu.Lock()
	*s.machine.state.Format = 1
	s.machine.mu.Unlock()
	data := Home{Kind: "volume", Name: "data", Nodes: []string{"a"}}
	wantError(t, s.Homes.Change(t.Context(), HomesChange{Homes: []Home{data}}), "needs format 2")
	data.Fixed = true
	wantError(t, s.Homes.Put(t.Context(), data), "needs format 2")
	if must(t, s.EnsurePassportKey(t.Context())); s.PassportKey() != "" {
		t.Error("it has a key for passports")
	}
}

func TestPassportKeyNeverChanges(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	must(t, s.EnsurePassportKey(t.Context()))
	key := s.PassportKey()
	must(t, appendRaw(t, s, `{"putPassportKey":"of a primary that had not seen the first"}`))
	if got := compact(t, s, dir).PassportKey(); got != key || key == "" {
		t.Errorf("it was %q, and is %q", key, got)
	}
}
