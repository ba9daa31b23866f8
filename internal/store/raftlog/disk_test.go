package store

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/hashicorp/raft"
	logtest "github.com/sirupsen/logrus/hooks/test"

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

// onFillableDisk makes a store, and returns its database and a function that starts it.
func onFillableDisk(t *testing.T) (*fillable, func() (*Store, error)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	log, _ := logtest.NewNullLogger()
	dir, config := t.TempDir(), raftConfig(listener.Addr().String(), log)
	db, _, err := openFolder(dir, config)
	must(t, err)
	disk := &fillable{database: db}
	return disk, func() (*Store, error) {
		s, err := start(t.Context(), dir, disk, nil, config, Peering{Network: &lossyNetwork{Listener: listener}}, log)
		if err == nil {
			t.Cleanup(func() { must(t, s.Close()) })
		}
		return s, err
	}
}

func TestStartOnAFullDiskFails(t *testing.T) {
	disk, start := onFillableDisk(t)
	disk.full.Store(true)
	_, err := start()
	wantError(t, err, syscall.ENOSPC.Error())
}

func TestOnlyManagerOutlastsAFullDisk(t *testing.T) {
	disk, start := onFillableDisk(t)
	s, err := start()
	must(t, err)
	term := s.Term()

	disk.full.Store(true)
	must(t, s.Writable())
	err = s.PutBuilder(t.Context(), "first", "a")
	if wantError(t, err, "may then still take effect"); errors.Is(err, ErrNotWritten) {
		t.Error("a write that waits for the disk is said not to be made")
	}
	wantError(t, s.Writable(), syscall.ENOSPC.Error())
	wantError(t, s.DiskError(), syscall.ENOSPC.Error())
	err = s.PutBuilder(t.Context(), "refused", "a")
	if wantError(t, err, syscall.ENOSPC.Error()); !errdefs.IsUnavailable(err) || !errors.Is(err, ErrNotWritten) {
		t.Errorf("%v does not say that it is safe to try again", err)
	}
	must(t, s.Verify(t.Context(), term))

	disk.full.Store(false)
	await.NoError(t, func() error { return s.PutBuilder(t.Context(), "later", "a") })
	if term.Err() != nil || s.Builder("refused") != "" {
		t.Errorf("the term has ended with %v, and the builders are %v", term.Err(), s.Builders())
	}

	disk.full.Store(true)
	wantError(t, s.PutBuilder(t.Context(), "last", "a"), syscall.ENOSPC.Error())
	must(t, s.Close())
}

func TestPrimaryWithAFullDiskGivesWayAndCatchesUp(t *testing.T) {
	second, _ := openOnLoopback(t, true)
	third, _ := openOnLoopback(t, true)
	disk, start := onFillableDisk(t)
	first, err := start()
	must(t, err)
	enlist(t, first, second)
	enlist(t, first, third)

	disk.full.Store(true)
	await.NoError(t, func() error {
		if first.PutBuilder(t.Context(), "refused", "a") == nil {
			t.Fatal("a write to a full disk has succeeded")
		}
		if second.PutBuilder(t.Context(), "ada", "a") == nil {
			return nil
		}
		return third.PutBuilder(t.Context(), "ada", "a")
	})
	disk.full.Store(false)
	await.Equal(t, "the builder", "a", func() string { return first.Builder("ada") })
}

func TestHalfAVoteHasItsTermAndNoCandidate(t *testing.T) {
	log, _ := logtest.NewNullLogger()
	file, _, err := openFolder(t.TempDir(), nil)
	must(t, err)
	defer file.Close()
	db := &fillable{database: file}
	d := newDisk(db, func() bool { return false }, log)
	must(t, d.Set([]byte(candidateKey), []byte("last term's")))

	db.full.Store(true)
	must(t, d.SetUint64([]byte(termKey), 7))
	db.full.Store(false)
	must(t, d.SetUint64([]byte(voteTermKey), 7))

	term, err := file.GetUint64([]byte(termKey))
	must(t, err)
	candidate, _ := file.Get([]byte(candidateKey))
	if term != 7 || candidate != nil {
		t.Errorf("half a vote leaves term %d and candidate %q", term, candidate)
	}
}
