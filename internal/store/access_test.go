package store

import (
	"net"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
)

func TestRevocationHoldsAfterACrashWithoutAQuorum(t *testing.T) {
	dir := t.TempDir()
	start := func() *Store {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		log, _ := logtest.NewNullLogger()
		s, err := OpenShared(t.Context(), dir, "m1", Peering{Network: &lossyNetwork{Listener: listener}}, log)
		must(t, err)
		return s
	}
	ada, bob := Grant{Name: "ada", Serial: "1"}, Grant{Name: "bob", Serial: "2"}
	s := start()
	must(t, s.PutGrant(t.Context(), ada))
	must(t, s.PutGrant(t.Context(), bob))
	must(t, s.replica.raft.Snapshot().Error())
	must(t, s.RevokeGrant(t.Context(), bob))
	// Raft commits this by the old quorum, which is the last thing that it can commit.
	must(t, s.replica.raft.AddVoter("absent", "no address", 0, 0).Error())
	must(t, s.replica.raft.Shutdown().Error()) // so that Close takes no snapshot
	must(t, s.Close())

	s = start()
	defer s.Close()
	for grant, want := range map[Grant]bool{ada: true, bob: false} {
		if _, got := s.Grant(grant.Serial); got != want {
			t.Errorf("%s is granted: %t, want %t", grant.Name, got, want)
		}
	}
}
