package ledger_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestRoomThatAStoppedContainerReleasedGoesToOneOnly(t *testing.T) {
	f := newFixture(t, 4)
	first := f.add(node.Container{Name: "first", Resources: memory(3), Released: true})
	second := f.add(node.Container{Name: "second", Resources: memory(3), Released: true})
	claim, ok := f.ledger.ClaimRoom(first)
	if !ok || f.ledger.Usage("n0").Reserved.Memory != 3 {
		t.Fatalf("it has room: %t, with %d reserved", ok, f.ledger.Usage("n0").Reserved.Memory)
	}
	if again, ok := f.ledger.ClaimRoom(first); again != nil || !ok {
		t.Errorf("a second start of the same container has room: %t, and the claim %v", ok, again)
	}
	if _, ok := f.ledger.ClaimRoom(second); ok {
		t.Error("another container has the same room")
	}
	f.mustRefuse(f.order(node.Container{Name: "new", Resources: memory(3)}), ledger.IsRefusal)

	for _, next := range []ledger.Ref{second, first} {
		f.ledger.Release(claim)
		if claim, ok = f.ledger.ClaimRoom(next); claim == nil || !ok {
			t.Fatalf("%s gets no claim after the other's was released", next.Name)
		}
	}
}

func TestClaimRoomClaimsNothingUnlessSomethingWasReleased(t *testing.T) {
	gpu := node.GPUs{IDs: []string{"0"}}
	f := newFixture(t, 4)
	for _, tc := range []struct {
		ref ledger.Ref
		ok  bool
	}{
		{f.add(node.Container{Name: "reserved", Resources: memory(9), GPUs: gpu}), true},
		{f.add(node.Container{Name: "modest", Released: true}), true},
		{ledger.Ref{NodeID: "n0", ID: "unknown", Name: "unknown"}, true},
		{f.add(node.Container{Name: "its GPU is taken", GPUs: gpu, Released: true}), false},
	} {
		if claim, ok := f.ledger.ClaimRoom(tc.ref); claim != nil || ok != tc.ok {
			t.Errorf("%s: it has room: %t, and the claim %v", tc.ref.Name, ok, claim)
		}
	}
}
