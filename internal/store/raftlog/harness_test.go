package raftlog

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got error %v, want one with %q", err, phrase)
	}
}

// unreadable is the one entry that a wordList cannot apply.
const unreadable = "from the future"

// wordList is a Machine whose state is the list of its entries.
type wordList struct {
	mu      sync.Mutex
	applied []string
	preview *wordList
}

func (w *wordList) words() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.preview != nil {
		return w.preview.words()
	}
	return slices.Clone(w.applied)
}

func (w *wordList) has(word string) bool { return slices.Contains(w.words(), word) }

func (w *wordList) Apply(entry []byte) error {
	if string(entry) == unreadable {
		return errors.New(unreadable)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.applied = append(w.applied, string(entry))
	return nil
}

func (w *wordList) Snapshot() ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return json.Marshal(w.applied)
}

func (w *wordList) Restore(snapshot []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return json.Unmarshal(snapshot, &w.applied)
}

func (w *wordList) EndPreview() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.preview = nil
}

// manager is a running log under test, with its machine and with the disk and network that a test can break.
type manager struct {
	*Log
	*wordList
	t       *testing.T
	disk    *fillable
	network *lossyNetwork
}

func configOf(id string) Config {
	logger, _ := logtest.NewNullLogger()
	return Config{ID: id, Logger: logger}
}

// startOn runs the log in dir on the given disk, and makes the log first if there is none.
func startOn(t *testing.T, disk *fillable, dir string, config Config) (*manager, error) {
	if !Exists(dir) {
		must(t, Create(dir, config))
	}
	words := &wordList{preview: &wordList{}}
	folder, err := Read(dir, words.preview)
	if err != nil {
		return nil, err
	}
	disk.open(t, dir)
	log, err := folder.start(t.Context(), disk, words, config)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { must(t, log.Close()) })
	network, _ := config.Network.(*lossyNetwork)
	return &manager{log, words, t, disk, network}, nil
}

// tryStart runs a manager that has no peers.
func tryStart(t *testing.T, dir string) (*manager, error) {
	return startOn(t, &fillable{}, dir, configOf("m1"))
}

func mustStart(t *testing.T, dir string) *manager {
	t.Helper()
	m, err := tryStart(t, dir)
	must(t, err)
	return m
}

// startAt runs a manager on loopback, where its ID is its address.
func startAt(t *testing.T, addr, dir string, join bool) *manager {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	must(t, err)
	config := configOf(listener.Addr().String())
	config.Peering = Peering{Network: &lossyNetwork{Listener: listener}, Join: join}
	m, err := startOn(t, &fillable{}, dir, config)
	must(t, err)
	return m
}

func newcomer(t *testing.T) *manager { return startAt(t, "127.0.0.1:0", t.TempDir(), true) }
func founder(t *testing.T) *manager  { return startAt(t, "127.0.0.1:0", t.TempDir(), false) }

// twoVoters returns a primary and another manager with a vote.
func twoVoters(t *testing.T) (primary, second *manager) {
	second, primary = newcomer(t), founder(t)
	primary.giveVote(second)
	return primary, second
}

func threeVoters(t *testing.T) (primary, second, third *manager) {
	third = newcomer(t)
	primary, second = twoVoters(t)
	primary.giveVote(third)
	return primary, second, third
}

// restart runs a manager that has been closed again, on its folder and address.
func (m *manager) restart() *manager { return startAt(m.t, m.ID(), m.replica.dir, true) }

func (m *manager) write(word string) error { return m.writeUntil(m.t.Context(), word) }

func (m *manager) writeUntil(ctx context.Context, word string) error {
	return m.Append(ctx, func() ([]byte, error) { return []byte(word), nil })
}

func (m *manager) takeSnapshot() error { return m.replica.raft.Snapshot().Error() }

func (m *manager) awaitWord(word string) {
	m.t.Helper()
	await.Equal(m.t, "whether it has "+word, true, func() bool { return m.has(word) })
}

// admit has the primary send a newcomer the log.
func (m *manager) admit(newcomer *manager) {
	m.t.Helper()
	must(m.t, m.Advance(m.t.Context(), newcomer.ID(), 0, true))
	newcomer.Admit()
}

// giveVote has the primary take a newcomer all the way to having a vote.
func (m *manager) giveVote(newcomer *manager) {
	m.t.Helper()
	m.admit(newcomer)
	await.Equal(m.t, "whether it votes", true, func() bool {
		applied, voter := newcomer.Progress()
		must(m.t, m.Advance(m.t.Context(), newcomer.ID(), applied, false))
		return voter
	})
}

// lossyNetwork is a network on loopback that can lose answers.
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
