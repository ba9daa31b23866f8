package fabric

import (
	"testing"

	"github.com/docker/docker/api/types/swarm"
)

func TestAnotherClustersFabricKeepsItsRoles(t *testing.T) {
	other := newRig(t)
	other.admit("x")
	other.converge()
	t.Run("beside it", func(t *testing.T) {
		r := newRig(t)
		for _, name := range []string{"x", "y", "a"} {
			r.enter(name, "x", swarm.NodeRoleManager)
		}
		r.labels["x"] = other.labels["x"]
		r.admit("a")
		expect(t, "steps", r.converge())
	})
}

func TestNoSwarmIsFoundedBesideOneThatDoesNotAnswer(t *testing.T) {
	for _, call := range []string{"b /swarm", "b /nodes"} {
		t.Run(call, func(t *testing.T) {
			r := newRig(t)
			r.founder.answerTimeout, r.failing = 0, map[string]bool{call: true}
			r.enter("b", "b", swarm.NodeRoleManager)
			r.enter("a", "b", swarm.NodeRoleWorker)
			r.admit("a", "b", "c")
			r.expectStalled("node b manages a swarm")
			r.locked(func() { r.failing = nil })
			expect(t, "steps once it answers", r.converge(), "join c")
		})
	}
}

func TestNoSwarmIsFoundedBesideOneWhoseManagerIsDown(t *testing.T) {
	r := newRig(t)
	r.enter("b", "b", swarm.NodeRoleManager)
	r.enter("a", "b", swarm.NodeRoleWorker)
	r.admit("a", "b", "c")
	r.cut("b")
	r.expectStalled("node b manages a swarm")
}

func TestNewNodesSilentSwarmHoldsUpTheFoundingOnlyForAWhile(t *testing.T) {
	r := newRig(t)
	r.failing = map[string]bool{"b /swarm": true}
	r.enter("b", "b", swarm.NodeRoleManager)
	r.admit("a", "b")
	r.expectStalled("node b manages a swarm")
	r.founder.answerTimeout = 0
	expect(t, "steps", r.converge(), "init a")
}

func TestFoundingWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	for _, call := range []string{"b /swarm/init", "b /swarm"} {
		t.Run(call, func(t *testing.T) {
			r := newRig(t)
			r.liveRestore["a"], r.lostAnswers = true, map[string]bool{call: true}
			r.admit("a", "b", "c")
			if _, err := r.round(t.Context()); err == nil {
				t.Error("the round did not fail")
			}
			r.locked(func() { r.lostAnswers = nil })
			r.restart()
			expect(t, "steps", r.converge(), "init b", "join c")
			if r.members.store.Fabric.Get().Borrowed {
				t.Error("the cluster does not know its own swarm")
			}
		})
	}
}
