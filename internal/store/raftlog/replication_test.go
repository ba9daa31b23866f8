package store

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// lossyNetwork is a network on loopback, where a manager's ID is its address.
type lossyNetwork struct {
	net.Listener
	// losing makes calls fail as they do in a partition: what is sent seems to go, and no answer comes.
	losing atomic.Bool
	lost   atomic.Int64
}

func (n *lossyNetwork) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", string(addr), timeout)
	return &lossyConn{Conn: conn, network: n}, err
}

type lossyConn struct {
	net.Conn
	network *lossyNetwork
}

func (c *lossyConn) Read(p []byte) (int, error) {
	if !c.network.losing.Load() {
		return c.Conn.Read(p)
	}
	time.Sleep(20 * time.Millisecond) // for further calls to queue up behind this one
	c.network.lost.Add(1)
	return 0, errors.New("no answer")
}

// Close takes effect a moment later, as it does between managers.
func (c *lossyConn) Close() error {
	time.AfterFunc(10*time.Millisecond, func() { _ = c.Conn.Close() })
	return nil
}

func openOnLoopback(t *testing.T, join bool) (*Store, *lossyNetwork) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	network := &lossyNetwork{Listener: listener}
	log, _ := logtest.NewNullLogger()
	s, err := OpenShared(t.Context(), t.TempDir(), listener.Addr().String(), Peering{Network: network, Join: join}, log)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, network
}

// admit has the primary send a newcomer the log.
func admit(t *testing.T, primary, newcomer *Store) {
	t.Helper()
	must(t, primary.Enlist(t.Context(), newcomer.ID(), Report{Format: NewestFormat, Blank: true}))
	newcomer.Admit()
}

// enlist takes a newcomer all the way to having a vote.
func enlist(t *testing.T, primary, newcomer *Store) {
	t.Helper()
	admit(t, primary, newcomer)
	await.Equal(t, "whether it votes", true, func() bool {
		applied, voter := newcomer.Progress()
		must(t, primary.Enlist(t.Context(), newcomer.ID(), Report{Format: NewestFormat, Applied: applied}))
		return voter
	})
}

func TestReplicaCatchesUpAfterLostAnswers(t *testing.T) {
	replica, _ := openOnLoopback(t, true)
	primary, network := openOnLoopback(t, false)
	admit(t, primary, replica)

	for outage := range 10 {
		network.losing.Store(true)
		name := fmt.Sprint("node-", outage)
		for lost := network.lost.Load(); network.lost.Load() < lost+2; {
			register(t, primary, Node{ID: "busy", Name: "busy", Addr: time.Now().String()})
		}
		network.losing.Store(false)
		register(t, primary, Node{ID: name, Name: name})
		await.Equal(t, "whether the replica knows "+name, true, func() bool {
			_, known := replica.Node(name)
			return known
		})
	}
}

func TestDismissedManagerThatIsDownIsLeftAlone(t *testing.T) {
	primary, _ := openOnLoopback(t, false)
	before := goleak.IgnoreCurrent()
	const down = "no address"
	must(t, primary.Enlist(t.Context(), down, Report{Name: "down", Format: NewestFormat}))
	await.Equal(t, "whether it is silent", true, func() bool { return primary.isSilent(down) })
	must(t, primary.BanNode(t.Context(), down))
	must(t, primary.DismissRemoved(t.Context()))
	await.NoError(t, func() error { return goleak.Find(before) })
}
