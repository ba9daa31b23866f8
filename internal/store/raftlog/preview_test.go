package store

import (
	"net"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// reopen starts a manager that has been closed again, on its folder and address.
func reopen(t *testing.T, closed *Store) *Store {
	t.Helper()
	listener, err := net.Listen("tcp", closed.ID())
	must(t, err)
	log, _ := logtest.NewNullLogger()
	s, err := OpenShared(t.Context(), closed.replica.dir, closed.ID(), Peering{Network: &lossyNetwork{Listener: listener}, Join: true}, log)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestRestartWithoutAQuorumForgetsNothing(t *testing.T) {
	second, _ := openOnLoopback(t, true)
	first, _ := openOnLoopback(t, false)
	enlist(t, first, second)
	ada, bob := Grant{Name: "ada", Serial: "1"}, Grant{Name: "bob", Serial: "2"}
	must(t, first.PutGrant(t.Context(), ada))
	must(t, first.PutGrant(t.Context(), bob))
	must(t, first.replica.raft.Snapshot().Error())
	must(t, first.RevokeGrant(t.Context(), bob))
	register(t, first, Node{ID: "a", Name: "a"})
	must(t, first.ChangeTasks(t.Context(), TaskChange{Put: &Task{SwarmID: "web", NodeID: "a"}}))
	must(t, first.PutHome(t.Context(), Home{Kind: "volume", Name: "data", Nodes: []string{"a"}}))
	must(t, second.Close())
	must(t, first.Close())

	first = reopen(t, first)
	check := func() {
		t.Helper()
		if grants := first.Grants(); len(grants) != 1 || grants[0] != ada || len(first.Nodes()) != 1 || len(first.Tasks()) != 1 || len(first.Homes("volume")) != 1 {
			t.Fatalf("it has grants %v, nodes %v, wards %v and volumes %v", grants, first.Nodes(), first.Tasks(), first.Homes("volume"))
		}
	}
	check()
	second = reopen(t, second)
	await.Equal(t, "the builder", "a", func() string {
		check()
		_, _ = first.PutBuilder(t.Context(), "ada", "a"), second.PutBuilder(t.Context(), "ada", "a") // either may win
		return first.Builder("ada")
	})
}

func TestWriteThatWasNeverCommittedGoesOnceThereIsAPrimary(t *testing.T) {
	second, _ := openOnLoopback(t, true)
	third, _ := openOnLoopback(t, true)
	first, _ := openOnLoopback(t, false)
	enlist(t, first, second)
	enlist(t, first, third)
	must(t, second.Close())
	must(t, third.Close())
	wantError(t, first.PutBuilder(t.Context(), "ada", "a"), "may or may not")
	must(t, first.Close())

	second, third = reopen(t, second), reopen(t, third)
	await.Equal(t, "whether there is a primary", true, func() bool { return second.Term() != nil || third.Term() != nil })
	first = reopen(t, first)
	await.Equal(t, "the builder", "", func() string { return first.Builder("ada") })
}
