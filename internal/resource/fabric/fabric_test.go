package fabric

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestLongestStandingNodesManageInOddNumbers(t *testing.T) {
	r := newRig(t)
	r.admit("d", "c")
	expect(t, "steps with two nodes", r.converge(), "init d", "join c")
	r.admit("b", "a")
	expect(t, "steps with four", sorted(r.converge()), "join a", "join b", "manager b", "manager c")
	expect(t, "managers", r.managers(), "b", "c", "d")

	r.restart()
	expect(t, "steps after a restart", r.converge())
}

func TestPromotedNodeFoundsTheSwarm(t *testing.T) {
	r := newRig(t)
	r.admit("a", "b")
	r.promote("b", true)
	expect(t, "steps", r.converge(), "init b", "join a")
}

func TestRoleGoesOnlyToAMoreTrustedNode(t *testing.T) {
	r := formed(t, "a", "b", "c", "d", "e")
	r.promote("d", true)
	expect(t, "steps after a promotion", r.converge(), "manager d", "worker c")
	r.promote("d", false)
	expect(t, "steps after its end", r.converge())
	r.promote("e", true)
	expect(t, "steps after another", r.converge(), "manager e", "worker d")
}

func TestLostManagerIsDemotedBeforeItIsReplaced(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	r.cut("b")
	if r.Electing() {
		t.Error("the loss of a follower was taken for an election")
	}
	expect(t, "steps while it may come back", r.converge())
	r.roles.lostAfter = 0
	expect(t, "steps once it is lost", r.converge(), "worker b", "manager d")
}

func TestLostManagerStaysIfNoneCanReplaceIt(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.roles.lostAfter = 0
	r.cut("b")
	expect(t, "steps", r.converge())
}

func TestRemovedNodeLosesItsRoleAndItsPlace(t *testing.T) {
	r := formed(t, "a", "b", "c", "d")
	r.remove("a")
	expect(t, "steps", r.converge(), "manager d", "worker a", "remove a")
	r.remove("b")
	r.converge()
	expect(t, "managers of two nodes", r.managers(), "c")
}

func TestLostQuorumIsRebuiltOnlyOnAnOperatorsWord(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.cut("a")
	r.cut("b")
	r.outlastElection()
	if changed, err := r.round(t.Context()); changed || err == nil || !strings.Contains(err.Error(), "docker node rm") {
		t.Errorf("a round without a quorum gave %t, %v", changed, err)
	}
	r.remove("a")
	r.remove("b")
	expect(t, "steps", sorted(r.converge()), "rebuild c", "remove a", "remove b")
}

func TestSwarmWithoutManagersIsFoundedAgain(t *testing.T) {
	r := formed(t, "a", "b")
	r.cut("a")
	r.outlastElection()
	r.remove("a")
	expect(t, "steps", r.converge(), "leave b", "init b")
}

func TestEngineIsNotTakenOutOfASwarmThatItHasJustEntered(t *testing.T) {
	r := formed(t, "a", "b")
	r.locked(func() { r.enter("b", "b", swarm.NodeRoleManager) })
	r.cut("a")
	r.outlastElection()
	r.remove("a")
	expect(t, "steps", r.converge())
}

func TestMemberThatLeavesIsNoticed(t *testing.T) {
	r := formed(t, "a", "b")
	r.locked(func() { r.enter("b", "other", swarm.NodeRoleWorker) })
	expect(t, "steps", r.converge(), "remove b")
	r.expectOutside("b", "another swarm")
}

func TestExistingSwarmKeepsItsRoles(t *testing.T) {
	r := newRig(t)
	r.enter("b", "b", swarm.NodeRoleManager)
	r.enter("a", "b", swarm.NodeRoleWorker)
	r.admit("a", "b", "c")
	r.promote("a", true)
	expect(t, "steps", r.converge(), "join c")
	r.remove("c")
	expect(t, "steps after a removal", r.converge())
	expect(t, "managers", r.managers(), "b")
}

func TestSwarmOfMostNodesIsUsed(t *testing.T) {
	r := newRig(t)
	r.enter("b", "b", swarm.NodeRoleManager)
	r.enter("c", "b", swarm.NodeRoleWorker)
	r.admit("a", "b", "c")
	expect(t, "steps", r.converge(), "join a")
}

func TestNewNodesSwarmIsNeitherUsedNorLeft(t *testing.T) {
	r := newRig(t)
	r.enter("b", "b", swarm.NodeRoleManager)
	r.admit("a", "b")
	expect(t, "steps", r.converge(), "init a")
	r.expectOutside("b", "another swarm")
}

func TestNodesThatCannotJoinSayWhy(t *testing.T) {
	r := newRig(t)
	r.liveRestore["a"], r.liveRestore["c"] = true, true
	r.admit("a", "b", "c")
	expect(t, "steps", r.converge(), "init b")
	r.expectOutside("a", "live-restore")
	r.expectOutside("c", "live-restore")
}

func TestPoolAvoidsTheHosts(t *testing.T) {
	for hosts, want := range map[string]string{
		"10.0.0.5 192.168.1.2":  "10.208.0.0/13",
		"10.215.255.1":          "10.200.0.0/13",
		"10.208.0.1 10.201.0.1": "10.192.0.0/13",
	} {
		var addrs []netip.Addr
		for host := range strings.FieldsSeq(hosts) {
			addrs = append(addrs, netip.MustParseAddr(host))
		}
		if got := freePool(addrs).String(); got != want {
			t.Errorf("the pool for %s is %s, not %s", hosts, got, want)
		}
	}
}

func TestSurvivorsAreNotAskedUntilTheyHaveALeader(t *testing.T) {
	r := formed(t, "a", "b", "c")
	r.cut("a")
	if control, _ := r.findControl(t.Context(), r.members.store.Fabric.Get()); control != nil || !r.Electing() {
		t.Fatal("the loss of the leader was not taken for an election")
	}
	r.NoteChange()
	must(t, r.AwaitLeader(t.Context()))
	if control, _ := r.findControl(t.Context(), r.members.store.Fabric.Get()); control != r.engine("b") {
		t.Error("no survivor was asked after the election")
	}
}

func TestReplicaKnowsOfAnElection(t *testing.T) {
	r := formed(t, "a", "b", "c")
	replica := New(r.members.engines, r.members.store, r.members.log)
	replica.FollowRecord()
	r.cut("a")
	replica.FollowRecord()
	if !replica.Electing() {
		t.Fatal("the loss of the leader was not taken for an election")
	}
	replica.NoteChange()
	if replica.FollowRecord(); replica.Electing() {
		t.Error("the record of the lost leader began another election")
	}
}

func TestEngineStaysInASwarmThatKnowsAManagersAddress(t *testing.T) {
	r := newRig(t)
	r.enter("x", "x", swarm.NodeRoleManager)
	r.enter("b", "x", swarm.NodeRoleWorker)
	r.stalePeers = map[string][]swarm.Peer{"x": {{NodeID: "a@x", Addr: "a:2377"}}}
	r.admit("a", "b")
	expect(t, "steps", r.converge(), "init a")
	r.expectOutside("b", "another swarm")
}

func TestEngineThatWasRemovedFromTheSwarmJoinsAgain(t *testing.T) {
	r := formed(t, "a", "b")
	r.locked(func() { delete(r.nodes, "b@a") })
	r.restart()
	expect(t, "steps", r.converge(), "leave b", "join b")
}

// The race detector fails this if the two calls work at the same time.
func TestNextTermMayBeginBeforeTheLastHasEnded(t *testing.T) {
	r := formed(t, "a", "b", "c")
	var terms sync.WaitGroup
	defer terms.Wait()
	last, endLast := context.WithCancel(t.Context())
	next, endNext := context.WithCancel(t.Context())
	defer endNext()
	terms.Go(func() { r.Keep(last) })
	terms.Go(func() { r.Keep(next) })
	admitAndAwait := func(name string) {
		r.admit(name)
		await.Equal(t, name+" joining", true, func() bool { return r.Carries(r.engine(name)) })
	}
	admitAndAwait("d")
	endLast()
	admitAndAwait("e")
}
