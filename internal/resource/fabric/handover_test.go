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
	body := `{"Image":"busybox","HostConfig":{"NetworkMode":"` + network + `"}}`
	created, err := e.FetchJSON(r.t.Context(), create.WithJSON(body))
	must(r.t, err)
	id := created.Get("Id").Str
	must(r.t, e.Mirror.Refresh(r.t.Context(), id))
	task := &store.Task{SwarmID: id, Name: id, ContainerID: id, NodeID: e.ID, Running: true}
	must(r.t, r.members.store.Tasks.Change(r.t.Context(), store.TaskChange{Put: task}))
}

func TestLeadershipMovesAwayFromTasks(t *testing.T) {
	for _, tc := range []struct {
		name       string
		tasks      map[string]string // their networks, by node
		succession map[string]string
		cut        string
		want       []string
	}{
		{
			name: "to a manager without any", tasks: map[string]string{"a": "app"}, succession: map[string]string{"a": "b"},
			want: []string{"worker a", "manager a"},
		},
		{
			name: "again if the successor has one too", tasks: map[string]string{"a": "app", "b": "app"},
			succession: map[string]string{"a": "b", "b": "c"}, want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{
			name: "but not round and round", tasks: map[string]string{"a": "app", "b": "app"},
			succession: map[string]string{"a": "b", "b": "a"}, want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{name: "not for one that needs no overlay", tasks: map[string]string{"a": "bridge"}},
		{name: "not for one on another node", tasks: map[string]string{"b": "app"}},
		{name: "not if every manager has one", tasks: map[string]string{"a": "app", "b": "app", "c": "app"}},
		{name: "not while a manager is down", tasks: map[string]string{"a": "app"}, cut: "c"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := formed(t, "a", "b", "c")
			r.roles.handover.delay, r.roles.handover.rest = 0, 0
			r.locked(func() { r.succession = tc.succession })
			for name, network := range tc.tasks {
				r.runTask(name, network)
			}
			if tc.cut != "" {
				r.cut(tc.cut)
			}
			expect(t, "steps", r.converge(), tc.want...)
			expect(t, "managers", r.managers(), "a", "b", "c")
		})
	}
}

func TestDemotedLeaderGetsItsOwnRoleBackOnceTheSwarmIsReady(t *testing.T) {
	for _, names := range [][]string{{"a", "b", "c"}, {"a", "b", "c", "d"}} {
		t.Run(strings.Join(names, ""), func(t *testing.T) {
			r := handingOver(t, names...)
			r.roles.handover.rest = time.Hour
			expect(t, "steps while the promotion waits", r.rounds(4), "worker a")

			r.roles.handover.rest = 0
			r.locked(func() { r.unheard = map[string]bool{"a": true} })
			expect(t, "steps before it has reported to its successor", r.rounds(4))

			r.locked(func() { r.unheard = nil })
			expect(t, "last steps", r.converge(), "manager a")
		})
	}
}

// handingOver returns a fabric whose next round has a pass the lead to b.
func handingOver(t *testing.T, names ...string) *rig {
	t.Helper()
	r := formed(t, names...)
	r.roles.handover.delay = 0
	r.locked(func() { r.succession = map[string]string{"a": "b"} })
	r.runTask("a", "app")
	return r
}

func TestLossOfADemotedLeaderIsNoElection(t *testing.T) {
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

func TestSurvivorsKeepTheirRolesWhileADemotedLeaderMayComeBack(t *testing.T) {
	r := handingOver(t, "a", "b", "c")
	expect(t, "steps of the handover", r.rounds(1), "worker a")
	r.cut("a")
	expect(t, "steps while its tasks move", r.converge())
	r.restart()
	expect(t, "steps of another primary", r.converge())
	r.roles.lostAfter = 0
	expect(t, "steps once it is lost", r.converge(), "worker c")
}

func TestWorkerTakesTheRoleOfADemotedLeaderThatIsLost(t *testing.T) {
	r := handingOver(t, "a", "b", "c", "d")
	expect(t, "steps of the handover", r.rounds(1), "worker a")
	r.cut("a")
	expect(t, "steps after the loss", r.converge(), "manager d")
}

func TestLossOfALeaderThatGaveUpItsRoleIsNoElection(t *testing.T) {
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
