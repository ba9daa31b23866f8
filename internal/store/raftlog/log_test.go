package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tryOpen(t *testing.T, dir, serverID string) (*Store, error) {
	log, _ := logtest.NewNullLogger()
	s, err := Open(t.Context(), dir, serverID, log)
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

func register(t *testing.T, s *Store, wish Node) Node {
	t.Helper()
	node, err := s.RegisterNode(t.Context(), wish)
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
	register(t, s, Node{"a", "web", "a:1"})
	register(t, s, Node{"b", "db", "b:1"})
	must(t, s.replica.raft.Snapshot().Error())
	must(t, s.RemoveNode(t.Context(), "b"))
	register(t, s, Node{"c", "db", "c:1"})
	must(t, s.Close())

	s = mustOpen(t, dir)
	if diff := cmp.Diff([]Node{{"a", "web", "a:1"}, {"c", "db", "c:1"}}, s.Nodes()); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	if node := register(t, s, Node{ID: "d", Name: "web"}); node.Name == "web" {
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

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := mustOpen(t, dir)
	register(t, s, Node{ID: "a"})
	must(t, s.replica.raft.Snapshot().Error())

	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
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

func TestUnknownCommandIsNotSkipped(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	wantError(t, s.replica.append([]byte(`{"fromTheFuture":{}}`)), "fromTheFuture")
	wantError(t, s.replica.raft.Snapshot().Error(), "fromTheFuture")
	must(t, s.Close())

	_, err := tryOpen(t, dir, "m1")
	wantError(t, err, "fromTheFuture")
}

func TestCancelledWrite(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.RegisterNode(ctx, Node{ID: "a"}); !errors.Is(err, context.Canceled) || !errors.Is(err, ErrNotWritten) || len(s.Nodes()) > 0 {
		t.Errorf("got %v and nodes %v", err, s.Nodes())
	}
}

func TestCloseAmidWritesLosesNoneThatSucceeded(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	errs := make([]error, 200)
	var callers sync.WaitGroup
	for i := range errs {
		if i == len(errs)/2 {
			callers.Go(func() { _ = s.Close() })
		}
		callers.Go(func() { _, errs[i] = s.RegisterNode(t.Context(), Node{ID: fmt.Sprint(i)}) })
	}
	callers.Wait()

	s = mustOpen(t, dir)
	for i, err := range errs {
		if _, stored := s.Node(fmt.Sprint(i)); stored != (err == nil) || err != nil && !errors.Is(err, errClosed) {
			t.Errorf("node %d: stored is %t after error %v", i, stored, err)
		}
	}
}
