package raftlog

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// fillable is a database on a disk that a test can fill.
type fillable struct {
	database
	full atomic.Bool
}

func (f *fillable) unlessFull(write func() error) error {
	if f.full.Load() {
		return syscall.ENOSPC
	}
	return write()
}

func (f *fillable) StoreLogs(entries []*raft.Log) error {
	return f.unlessFull(func() error { return f.database.StoreLogs(entries) })
}

func (f *fillable) Set(key, value []byte) error {
	return f.unlessFull(func() error { return f.database.Set(key, value) })
}

func (f *fillable) SetUint64(key []byte, value uint64) error {
	return f.unlessFull(func() error { return f.database.SetUint64(key, value) })
}

func (f *fillable) open(t *testing.T, dir string) {
	var err error
	f.database, err = openDatabase(databasePath(dir), bbolt.Options{})
	must(t, err)
}

// fillPrimarysDisk returns once one of the two others has taken over, and has written "ada".
func fillPrimarysDisk(t *testing.T, primary, second, third *manager) {
	t.Helper()
	primary.disk.full.Store(true)
	await.NoError(t, func() error {
		if primary.write("refused") == nil { // the failure makes it step down
			t.Fatal("a write to a full disk has succeeded")
		}
		if second.write("ada") == nil {
			return nil
		}
		return third.write("ada")
	})
}

func TestStartOnAFullDiskFails(t *testing.T) {
	disk := &fillable{}
	disk.full.Store(true)
	_, err := startOn(t, disk, t.TempDir(), configOf("m1"))
	wantError(t, err, syscall.ENOSPC.Error())
}

func TestOnlyManagerOutlastsAFullDisk(t *testing.T) {
	s := founder(t)
	disk, term := s.disk, s.Term()

	disk.full.Store(true)
	must(t, s.Writable())
	err := s.write("first")
	if wantError(t, err, "may then still take effect"); errors.Is(err, ErrNotWritten) {
		t.Error("a write that waits for the disk is said not to be made")
	}
	wantError(t, s.Writable(), syscall.ENOSPC.Error())
	wantError(t, s.DiskError(), syscall.ENOSPC.Error())
	err = s.write("refused")
	if wantError(t, err, syscall.ENOSPC.Error()); !errdefs.IsUnavailable(err) || !errors.Is(err, ErrNotWritten) {
		t.Errorf("%v does not say that it is safe to try again", err)
	}
	must(t, s.Verify(t.Context(), term))

	disk.full.Store(false)
	await.NoError(t, func() error { return s.write("later") })
	if term.Err() != nil || s.has("refused") {
		t.Errorf("the term has ended with %v, and the log has %q", term.Err(), s.words())
	}

	disk.full.Store(true)
	wantError(t, s.write("last"), syscall.ENOSPC.Error())
	must(t, s.Close())
}

func TestPrimaryWithAFullDiskGivesWayAndCatchesUp(t *testing.T) {
	first, second, third := threeVoters(t)
	fillPrimarysDisk(t, first, second, third)
	first.disk.full.Store(false)
	first.awaitWord("ada")
}

func TestHalfAVoteHasItsTermAndNoCandidate(t *testing.T) {
	dir, db, config := t.TempDir(), &fillable{}, configOf("m1")
	config.Join = true
	must(t, Create(dir, config))
	db.open(t, dir)
	defer db.Close()
	d := newDisk(db, func() bool { return false }, config.Logger)
	must(t, d.Set([]byte(candidateKey), []byte("last term's")))

	db.full.Store(true)
	must(t, d.SetUint64([]byte(termKey), 7))
	db.full.Store(false)
	must(t, d.SetUint64([]byte(voteTermKey), 7))

	term, err := db.GetUint64([]byte(termKey))
	must(t, err)
	candidate, _ := db.Get([]byte(candidateKey))
	if term != 7 || candidate != nil {
		t.Errorf("half a vote leaves term %d and candidate %q", term, candidate)
	}
}
