package fabric

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// runTask records a running container on a network of a node.
func (r *rig) runTask(name, network string) {
	r.t.Helper()
	e, create := r.engine(name), engine.Call{Method: http.MethodPost, Path: "/containers/create"}
	created, err := e.FetchJSON(r.t.Context(), create.WithJSON(`{"Image":"busybox","HostConfig":{"NetworkMode":"`+network+`"}}`))
	must(r.t, err)
	id := created.Get("Id").Str
	must(r.t, e.Refresh(r.t.Context(), id))
	must(r.t, r.store.ChangeTasks(r.t.Context(), store.TaskChange{Put: &store.Task{SwarmID: id, Name: id, ContainerID: id, NodeID: e.ID, Running: true}}))
}

func TestLeadershipMovesAwayFromTasks(t *testing.T) {
	for _, tc := range []struct {
		name       string
		tasks      map[string]string // their networks, by node
		succession map[string]string
		cut        string
		want       []string
	}{
		{name: "to a manager without any", tasks: map[string]string{"a": "app"}, succession: map[string]string{"a": "b"}, want: []string{"worker a", "manager a"}},
		{
			name: "again if the heir has one too", tasks: map[string]string{"a": "app", "b": "app"}, succession: map[string]string{"a": "b", "b": "c"},
			want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{
			name: "but not round and round", tasks: map[string]string{"a": "app", "b": "app"}, succession: map[string]string{"a": "b", "b": "a"},
			want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{name: "not for one that needs no overlay", tasks: map[string]string{"a": "bridge"}},
		{name: "not for one on another node", tasks: map[string]string{"b": "app"}},
		{name: "not if every manager has one", tasks: map[string]string{"a": "app", "b": "app", "c": "app"}},
		{name: "not while a manager is down", tasks: map[string]string{"a": "app"}, cut: "c"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := formed(t, "a", "b", "c")
			r.handover.settle, r.handover.rest = 0, 0
			r.locked(func() { r.succession = tc.succession })
			for name, network := range tc.tasks {
				r.runTask(name, network)
			}
			if tc.cut != "" {
				r.cut(tc.cut)
			}
			expect(t, "steps", r.settle(), tc.want...)
			expect(t, "managers", r.managers(), "a", "b", "c")
		})
	}
}

func TestRelievedLeaderGetsItsOwnSeatBackOnceTheSwarmIsReady(t *testing.T) {
	for _, names := range [][]string{{"a", "b", "c"}, {"a", "b", "c", "d"}} {
		t.Run(strings.Join(names, ""), func(t *testing.T) {
			r := handingOver(t, names...)
			r.handover.rest = time.Hour
			expect(t, "steps while the seat rests", r.rounds(4), "worker a")

			r.handover.rest = 0
			r.locked(func() { r.unheard = map[string]bool{"a": true} })
			expect(t, "steps before it has reported to its heir", r.rounds(4))

			r.locked(func() { r.unheard = nil })
			expect(t, "last steps", r.settle(), "manager a")
		})
	}
}

// handingOver returns a fabric whose next round has a pass the lead to b.
func handingOver(t *testing.T, names ...string) *rig {
	t.Helper()
	r := formed(t, names...)
	r.handover.settle = 0
	r.locked(func() { r.succession = map[string]string{"a": "b"} })
	r.runTask("a", "app")
	return r
}

func TestLossOfARelievedLeaderIsNoElection(t *testing.T) {
	for name, answerLost := range map[string]bool{"after it answered": false, "before it answered": true} {
		t.Run(name, func(t *testing.T) {
			r := handingOver(t, "a", "b", "c")
			r.locked(func() { r.lostAnswers = map[string]bool{"a /nodes/a@a/update": answerLost} })
			if _, err := r.round(t.Context()); (err != nil) != answerLost {
				t.Fatalf("the round gave %v", err)
			}
			expect(t, "steps", r.takeSteps(), "worker a")
			if r.cut("a"); r.Electing() {
				t.Error("the loss was taken for an election")
			}
		})
	}
}

func TestSurvivorsKeepTheirSeatsWhileARelievedLeaderMayComeBack(t *testing.T) {
	r := handingOver(t, "a", "b", "c")
	expect(t, "steps of the handover", r.rounds(1), "worker a")
	r.cut("a")
	expect(t, "steps while its wards move", r.settle())
	r.restart()
	expect(t, "steps of another primary", r.settle())
	r.lostAfter = 0
	expect(t, "steps once it is lost", r.settle(), "worker c")
}

func TestSpareTakesTheSeatOfARelievedLeaderThatIsLost(t *testing.T) {
	r := handingOver(t, "a", "b", "c", "d")
	expect(t, "steps of the handover", r.rounds(1), "worker a")
	r.cut("a")
	expect(t, "steps after the loss", r.settle(), "manager d")
}

func TestLossOfALeaderThatGaveUpItsSeatIsNoElection(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	r.locked(func() { r.succession = map[string]string{"a": "b"} })
	for _, name := range []string{"b", "c", "d"} {
		r.promote(name, true)
	}
	expect(t, "steps", r.rounds(2), "manager d", "worker a")
	if r.cut("a"); r.Electing() {
		t.Error("the loss of a worker was taken for an election")
	}
}
