package fabric

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// runWard records a running container on a network of a node.
func (r *rig) runWard(name, network string) {
	r.t.Helper()
	e, create := r.engine(name), engine.Call{Method: http.MethodPost, Path: "/containers/create"}
	created, err := e.FetchJSON(r.t.Context(), create.WithJSON(`{"Image":"busybox","HostConfig":{"NetworkMode":"`+network+`"}}`))
	must(r.t, err)
	id := created.Get("Id").Str
	must(r.t, e.Refresh(r.t.Context(), id))
	must(r.t, r.store.ChangeWards(r.t.Context(), store.WardChange{Put: &store.Ward{SwarmID: id, Name: id, ContainerID: id, NodeID: e.ID, Running: true}}))
}

// rounds is settle for a fabric that is waiting for something.
func (r *rig) rounds(count int) []string {
	r.t.Helper()
	for range count {
		_, err := r.round(r.t.Context())
		must(r.t, err)
	}
	return r.takeSteps()
}

func TestLeadershipMovesAwayFromWards(t *testing.T) {
	for _, tc := range []struct {
		name       string
		wards      map[string]string // their networks, by node
		succession map[string]string
		cut        string
		want       []string
	}{
		{name: "to a manager without any", wards: map[string]string{"a": "app"}, succession: map[string]string{"a": "b"}, want: []string{"worker a", "manager a"}},
		{
			name: "again if the heir has one too", wards: map[string]string{"a": "app", "b": "app"}, succession: map[string]string{"a": "b", "b": "c"},
			want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{
			name: "but not round and round", wards: map[string]string{"a": "app", "b": "app"}, succession: map[string]string{"a": "b", "b": "a"},
			want: []string{"worker a", "manager a", "worker b", "manager b"},
		},
		{name: "not for one that needs no overlay", wards: map[string]string{"a": "bridge"}},
		{name: "not for one on another node", wards: map[string]string{"b": "app"}},
		{name: "not if every manager has one", wards: map[string]string{"a": "app", "b": "app", "c": "app"}},
		{name: "not while a manager is down", wards: map[string]string{"a": "app"}, cut: "c"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := formed(t, "a", "b", "c")
			r.handover.settle, r.handover.rest = 0, 0
			r.locked(func() { r.succession = tc.succession })
			for name, network := range tc.wards {
				r.runWard(name, network)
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
			r := formed(t, names...)
			r.handover.settle, r.handover.rest = 0, time.Hour
			r.locked(func() { r.succession = map[string]string{"a": "b"} })
			r.runWard("a", "app")
			expect(t, "steps while the seat rests", r.rounds(4), "worker a")

			r.handover.rest = 0
			r.locked(func() { r.unheard = map[string]bool{"a": true} })
			expect(t, "steps before it has reported to its heir", r.rounds(4))

			r.locked(func() { r.unheard = nil })
			expect(t, "last steps", r.settle(), "manager a")
		})
	}
}

func TestLossOfARelievedLeaderDisturbsNoSurvivor(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.handover.settle = 0
	r.locked(func() { r.succession = map[string]string{"a": "b"} })
	r.runWard("a", "app")
	expect(t, "steps of the handover", r.rounds(1), "worker a")

	r.cut("a")
	if r.Electing() {
		t.Fatal("the loss of a leader that had handed over was taken for an election")
	}
	r.handover.rest = 0
	expect(t, "steps while its wards move", r.rounds(4))

	r.roleDeadline = 0
	r.settle()
	if managers := r.managers(); len(managers) != 1 {
		t.Errorf("two nodes are left for good, and %v manage them", managers)
	}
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
