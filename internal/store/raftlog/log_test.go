package raftlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := mustStart(t, dir)
	must(t, s.write("a"))
	must(t, s.takeSnapshot())

	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
}

func TestRestartAppliesSnapshotAndEntries(t *testing.T) {
	dir := t.TempDir()
	m := mustStart(t, dir)
	must(t, errors.Join(m.write("a"), m.takeSnapshot(), m.write("b"), m.Close()))
	if words := mustStart(t, dir).words(); !slices.Equal(words, []string{"a", "b"}) {
		t.Errorf("it has %q", words)
	}
}

func TestEntryThatCannotBeAppliedIsNotSkipped(t *testing.T) {
	dir := t.TempDir()
	m := mustStart(t, dir)
	wantError(t, m.write(unreadable), unreadable)
	wantError(t, m.takeSnapshot(), unreadable)
	must(t, m.Close())

	_, err := tryStart(t, dir)
	wantError(t, err, unreadable)
}

func TestCancelledWrite(t *testing.T) {
	m := mustStart(t, t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.writeUntil(ctx, "a"); !errors.Is(err, context.Canceled) || !errors.Is(err, ErrNotWritten) || m.has("a") {
		t.Errorf("got %v and the entries %q", err, m.words())
	}
}

func TestCloseAmidWritesLosesNoneThatSucceeded(t *testing.T) {
	dir := t.TempDir()
	m := mustStart(t, dir)
	errs := make([]error, 200)
	var callers sync.WaitGroup
	for i := range errs {
		if i == len(errs)/2 {
			callers.Go(func() { _ = m.Close() })
		}
		callers.Go(func() { errs[i] = m.write(fmt.Sprint(i)) })
	}
	callers.Wait()

	m = mustStart(t, dir)
	for i, err := range errs {
		if stored := m.has(fmt.Sprint(i)); stored != (err == nil) || err != nil && !errors.Is(err, errClosed) {
			t.Errorf("entry %d: stored is %t after error %v", i, stored, err)
		}
	}
}

func TestConcurrentWritesShareTransactions(t *testing.T) {
	const writers = 1000
	m := mustStart(t, t.TempDir())
	pagesWritten := func() int64 {
		stats := m.disk.database.(checksummed).database.(*raftboltdb.BoltStore).Stats()
		return stats.TxStats.GetWrite()
	}
	before := pagesWritten()
	var callers sync.WaitGroup
	for i := range writers {
		callers.Go(func() {
			if err := m.write(fmt.Sprint(i)); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	// A transaction for each caller would write four pages or more apiece.
	if pages := pagesWritten() - before; pages > 3*writers {
		t.Errorf("wrote %d pages: the callers did not share transactions", pages)
	}
}
