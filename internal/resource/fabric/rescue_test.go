package fabric

import (
	"slices"
	"testing"

	"github.com/docker/docker/api/types/swarm"
)

func TestAnotherSwarmIsNeverRebuilt(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.locked(func() {
		r.enter("x", "x", swarm.NodeRoleManager)
		r.enter("c", "x", swarm.NodeRoleManager)
		r.failing = map[string]bool{"c /info": true}
	})
	for _, name := range []string{"a", "b"} {
		r.cut(name)
		r.remove(name)
	}
	r.outlastElection()
	r.expectStalled("rebuild it from node c")
	r.locked(func() { r.failing = nil })
	expect(t, "steps once it says where it is", r.converge())
	if !r.members.store.Fabric.Get().Borrowed {
		t.Error("the other swarm was taken for the cluster's own")
	}
}

func TestFabricThatAllHaveLeftIsFoundedAgain(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.locked(func() {
		clear(r.in)
		clear(r.nodes)
	})
	r.restart()
	expect(t, "steps", sorted(r.converge()), "init a", "join b", "join c", "manager b", "manager c")
}

func TestFabricThatMostManagersHaveLeftIsRebuilt(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.locked(func() {
		r.enter("a", "other", swarm.NodeRoleWorker)
		r.enter("b", "other", swarm.NodeRoleWorker)
	})
	expect(t, "steps", r.converge(), "rebuild c", "remove b", "remove a")
}

func TestManagerWhoseSwarmIsLockedHasNotLeft(t *testing.T) {
	r := formed(t, "a", "b")
	r.locked(func() { r.sealed = map[string]bool{"a": true} })
	r.expectStalled("most of its managers are down")
}

func TestBorrowedSwarmIsFollowedToItsNewManager(t *testing.T) {
	r := newRig(t)
	r.enter("a", "a", swarm.NodeRoleManager)
	r.enter("b", "a", swarm.NodeRoleWorker)
	r.admit("a", "b")
	r.converge()
	r.locked(func() {
		r.enter("b", "a", swarm.NodeRoleManager)
		r.enter("a", "a", swarm.NodeRoleWorker)
	})
	expect(t, "steps", r.converge())
	expect(t, "managers", r.managers(), "b")
}

func TestWorkerIsNoManagerOnItsOwnWord(t *testing.T) {
	r := formed(t, "a", "b")
	r.locked(func() { r.pretenders = map[string]bool{"b": true} })
	r.cut("a")
	r.outlastElection()
	for range 2 { // the first reads what it says
		r.expectStalled("most of its managers are down")
	}
}

func TestSwarmEndsOnlyWithItsLastManager(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	last := func() []string {
		return slices.DeleteFunc([]string{"a", "d"}, func(name string) bool { return !r.EndsWith(r.engine(name).ID) })
	}
	expect(t, "with three managers", last())
	r.remove("b")
	r.remove("c")
	expect(t, "with one", last(), "a")
}
