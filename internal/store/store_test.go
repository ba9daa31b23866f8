package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// directLog applies each entry at once, so that a table can be tested without Raft or a disk.
type directLog struct {
	machine *machine
	entries int
}

func (l *directLog) Append(_ context.Context, encode func() ([]byte, error)) error {
	entry, err := encode()
	if err != nil {
		return err
	}
	l.entries++
	return l.machine.Apply(entry)
}

func inMemory() table {
	m := newMachine()
	*m.state.Format = NewestFormat
	return table{machine: m, log: &directLog{machine: m}}
}

// compact closes the only manager, replaces its log with a snapshot, and opens it again.
func compact(t *testing.T, s *Store, dir string) *Store {
	t.Helper()
	log, _ := logtest.NewNullLogger()
	must(t, errors.Join(s.Close(), Recover(dir, "m1", log)))
	return mustOpen(t, dir)
}

// appendRaw writes an entry that this Shoal would not.
func appendRaw(t *testing.T, s *Store, entry string) error {
	return s.Raft.Append(t.Context(), func() ([]byte, error) { return []byte(entry), nil })
}

// loopback is a network on which a manager's ID is its address.
type loopback struct{ net.Listener }

func (loopback) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout("tcp", string(addr), timeout)
}

func openAt(t *testing.T, addr, dir string, join bool) *Store {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	must(t, err)
	log, _ := logtest.NewNullLogger()
	peering := raftlog.Peering{Network: loopback{listener}, Join: join}
	s, err := OpenShared(t.Context(), dir, listener.Addr().String(), peering, log)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openFounder(t *testing.T, dir string) *Store { return openAt(t, "127.0.0.1:0", dir, false) }

// addVoter opens another manager in dir, and takes it all the way to having a vote.
func addVoter(t *testing.T, primary *Store, dir string) *Store {
	t.Helper()
	s := openAt(t, "127.0.0.1:0", dir, true)
	must(t, primary.Managers.HandleReport(t.Context(), s.Raft.ID(), Report{Format: NewestFormat, Blank: true}))
	s.Raft.Admit()
	await.Equal(t, "whether it votes", true, func() bool {
		applied, voter := s.Raft.Progress()
		must(t, primary.Managers.HandleReport(t.Context(), s.Raft.ID(), Report{Format: NewestFormat, Applied: applied}))
		return voter
	})
	return s
}

func tryOpen(t *testing.T, dir, id string) (*Store, error) {
	log, _ := logtest.NewNullLogger()
	s, err := Open(t.Context(), dir, id, log)
	if err == nil {
		t.Cleanup(func() { must(t, s.Close()) })
	}
	return s, err
}

func mustOpen(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := tryOpen(t, dir, "m1")
	must(t, err)
	return s
}

func register(t *testing.T, nodes NodeTable, requested Node) Node {
	t.Helper()
	node, err := nodes.Register(t.Context(), requested)
	must(t, err)
	return node
}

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

func TestReopenRestoresSnapshotAndLog(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	register(t, s.Nodes, Node{"a", "web", "a:1"})
	register(t, s.Nodes, Node{"b", "db", "b:1"})
	s = compact(t, s, dir)
	must(t, s.Nodes.Remove(t.Context(), "b"))
	register(t, s.Nodes, Node{"c", "db", "c:1"})
	must(t, s.Close())

	s = mustOpen(t, dir)
	if diff := cmp.Diff([]Node{{"a", "web", "a:1"}, {"c", "db", "c:1"}}, s.Nodes.All()); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	if node := register(t, s.Nodes, Node{ID: "d", Name: "web"}); node.Name == "web" {
		t.Error("a name from the snapshot was given out again")
	}
}

func TestOpenIsPromptAndQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		for range 2 {
			log, hook := logtest.NewNullLogger()
			log.SetLevel(logrus.DebugLevel)
			began := time.Now()
			s, err := Open(t.Context(), dir, "m1", log)
			must(t, err)
			if waited := time.Since(began); waited > 100*time.Millisecond {
				t.Errorf("Open waited %s on timers", waited)
			}
			must(t, s.Close())

			if hook.LastEntry() == nil {
				t.Error("Raft's log is missing")
			}
			for _, entry := range hook.AllEntries() {
				if entry.Level != logrus.DebugLevel {
					t.Errorf("logged at %s: %s", entry.Level, entry.Message)
				}
			}
		}
	})
}

func TestUnreadableFormatIsLeftUntouched(t *testing.T) {
	for content, want := range map[string]string{fmt.Sprintln(NewestFormat + 1): "upgrade Shoal", "one": "damaged"} {
		dir := t.TempDir()
		path := filepath.Join(dir, formatFile)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := tryOpen(t, dir, "m1")
		wantError(t, err, want)

		entries, err := os.ReadDir(dir)
		must(t, err)
		after, err := os.ReadFile(path)
		must(t, err)
		if len(entries) != 1 || string(after) != content {
			t.Errorf("the folder now has %v, and format %q", entries, after)
		}
	}
}

func TestFolderInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		mustOpen(t, dir)
		_, err := tryOpen(t, dir, "m1")
		wantError(t, err, "another manager is using it")
	})
}

func TestFolderOfAnotherManager(t *testing.T) {
	dir := t.TempDir()
	must(t, mustOpen(t, dir).Close())
	_, err := tryOpen(t, dir, "m2")
	wantError(t, err, "not made by manager m2")
	mustOpen(t, dir)
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := mustOpen(t, dir)
	register(t, s.Nodes, Node{ID: "a"})
	compact(t, s, dir)

	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
}

func TestUnknownCommandIsNotSkipped(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	wantError(t, appendRaw(t, s, `{"fromTheFuture":{}}`), "fromTheFuture")
	_, err := s.Dump(t.Context())
	wantError(t, err, "fromTheFuture")
	must(t, s.Close())

	_, err = tryOpen(t, dir, "m1")
	wantError(t, err, "fromTheFuture")
}

func TestDamagedStoreIsRefusedAndNotMadeAnew(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"removed":   os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "raft.db")
			must(t, errors.Join(mustOpen(t, dir).Close(), damage(path)))
			before, _ := os.ReadFile(path)

			_, err := tryOpen(t, dir, "m1")
			wantError(t, err, "it is damaged")
			_, err = ReadOffline(dir)
			wantError(t, err, "it is damaged")
			log, _ := logtest.NewNullLogger()
			wantError(t, Recover(dir, "m1", log), "it is damaged")
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestRestartWithoutAQuorumForgetsNothing(t *testing.T) {
	dirs := [2]string{t.TempDir(), t.TempDir()}
	first := openFounder(t, dirs[0])
	second := addVoter(t, first, dirs[1])
	ada, bob := Grant{Name: "ada", Serial: "1"}, Grant{Name: "bob", Serial: "2"}
	must(t, first.Access.PutGrant(t.Context(), ada))
	must(t, first.Access.PutGrant(t.Context(), bob))
	must(t, first.Access.RevokeGrant(t.Context(), bob))
	register(t, first.Nodes, Node{ID: "a", Name: "a"})
	must(t, errors.Join(second.Close(), first.Close()))

	first = openAt(t, first.Raft.ID(), dirs[0], true)
	check := func() {
		t.Helper()
		grants, nodes := first.Access.Grants(), first.Nodes.All()
		if len(grants) != 1 || grants[0] != ada || len(nodes) != 1 {
			t.Fatalf("it has grants %v and nodes %v", grants, nodes)
		}
	}
	check()
	second = openAt(t, second.Raft.ID(), dirs[1], true)
	await.Equal(t, "the builder", "a", func() string {
		check()
		_ = first.Builders.Put(t.Context(), "ada", "a") // either may be the primary
		_ = second.Builders.Put(t.Context(), "ada", "a")
		return first.Builders.Get("ada")
	})
}
