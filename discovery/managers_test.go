package discovery

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestManagersAreListedWhereTheyLastStarted(t *testing.T) {
	g := &Gossip{roster: newRoster(nil)}
	want := func(when string, entries ...Entry) {
		t.Helper()
		if diff := cmp.Diff(entries, g.Managers()); diff != "" {
			t.Errorf("the managers %s (-want +got):\n%s", when, diff)
		}
	}
	before, after := signed(t, "manager", 1, true), signed(t, "manager", 2, true)
	after.TLSPort, after.Started = 8000, before.Started+1
	after = newMember(after.card, keyOf("manager"), after.addr)

	g.roster.NotifyJoin(nodeOf(signed(t, "agent", 3, false)))
	want("among agents")
	g.roster.NotifyJoin(nodeOf(before))
	want("after one has joined", before.entry())
	g.roster.NotifyJoin(nodeOf(after))
	want("while its old self is not yet found dead", after.entry())
	g.roster.NotifyLeave(nodeOf(before))
	g.roster.NotifyLeave(nodeOf(after))
	want("after it has left")
}
