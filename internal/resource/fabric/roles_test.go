package fabric

import (
	"maps"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestManagerThatLeavesLosesItsRole(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	r.locked(func() { r.enter("b", "other", swarm.NodeRoleWorker) })
	expect(t, "steps", r.converge(), "worker b", "manager d", "remove b")
	r.expectOutside("b", "another swarm")
}

func TestManagerThatRejoinsIsKnownByItsNewID(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.locked(func() { // the rig gives a node one ID, so its former one is made up
		former := r.nodes["b@a"]
		former.ID, former.Description.Hostname = "former-b@a", "former-b"
		r.nodes[former.ID] = former
		r.enter("b", "a", swarm.NodeRoleWorker)
	})
	record := r.members.store.Fabric.Get()
	record.Members = maps.Clone(record.Members)
	record.Members[r.engine("b").ID] = "former-b@a"
	must(t, r.members.store.Fabric.Put(t.Context(), record))
	expect(t, "steps", r.converge(), "worker former-b", "manager b", "remove former-b")
}

func TestPromotionWithoutEffectIsTakenBack(t *testing.T) {
	r := newRig(t)
	r.stuck = map[string]bool{"c": false}
	r.admit("a", "b", "c", "d")
	await.Equal(t, "the part of c", "manager", func() string {
		_, err := r.round(t.Context())
		must(t, err)
		r.joiner.goroutines.Wait()
		return r.Describe(r.engine("c"))
	})
	r.takeSteps()
	r.roles.roleDeadline = 0
	expect(t, "the first step after the deadline", r.converge()[:1], "worker c")
	expect(t, "managers", r.managers(), "a", "b", "d")
	if part := r.Describe(r.engine("c")); !strings.Contains(part, "2377") {
		t.Errorf("c does not say why it is no manager: %s", part)
	}
	r.promote("c", true)
	expect(t, "steps while it is barred", r.converge())
}

func TestDemotionWithoutEffectHoldsNothingUp(t *testing.T) {
	r := formed(t, "a", "b", "c", "d", "e")
	r.roles.roleDeadline = 0
	r.locked(func() { r.stuck = map[string]bool{"c": true} })
	r.promote("d", true)
	expect(t, "steps", r.converge(), "manager d", "worker c")
	r.promote("e", true)
	expect(t, "later steps", r.converge(), "manager e", "worker b")
}

func TestHealthyManagerThatTheSwarmCannotReachIsReplaced(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	r.locked(func() { r.sealed = map[string]bool{"b": true} })
	expect(t, "steps while it may come back", r.converge())
	r.roles.roleDeadline = 0
	expect(t, "steps after the deadline", r.converge(), "worker b", "manager d")
}

func TestOldWordThatAManagerIsInNoSwarmIsNotBelieved(t *testing.T) {
	for _, names := range [][]string{{"a"}, {"a", "b", "c", "d"}} {
		t.Run(strings.Join(names, ""), func(t *testing.T) {
			r := formed(t, names...)
			r.locked(func() { r.in["a"] = "" })
			must(t, r.engine("a").RefreshInfo(t.Context()))
			r.locked(func() { r.in["a"], r.failing = "a", map[string]bool{"a /info": true, "a /swarm": true} })
			_, _ = r.round(t.Context()) // alone, it leaves nobody to ask
			r.joiner.goroutines.Wait()
			expect(t, "steps", r.takeSteps())
			expect(t, "managers", r.managers(), names[:min(len(names), mostManagers)]...)
		})
	}
}
