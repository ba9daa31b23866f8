package raftlog

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Raft's own keys in its stable store.
const (
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
)

// retryInterval is how often a stalled write tries the disk again.
const retryInterval = 250 * time.Millisecond

// A disk counts as full if it has no room for a file of probeSize.
const (
	probeFile = "probe"
	probeSize = 64 << 10
)

// disk keeps Raft alive on a database that cannot be written, as when the disk is full.
// Left to itself, Raft steps down if it cannot store an entry, and panics if it cannot store a term.
type disk struct {
	database
	log logrus.FieldLogger
	// alone reports whether there is no other manager to take over.
	alone func() bool
	// newcomer is set while this manager must not vote.
	newcomer atomic.Bool

	probing sync.Mutex // guards the probe's file

	giveUp  func()          // ends a stall, and all later ones, with a failure
	waiting context.Context // ends at giveUp

	writing     sync.Mutex // guards pendingTerm and failed
	pendingTerm uint64     // a term that Raft believes to be written and is not yet, or 0
	failed      error      // of the last write

	mu      sync.Mutex      // guards running and stall
	running context.Context // ends when a write stalls
	stall   context.CancelCauseFunc
}

func newDisk(db database, alone func() bool, log logrus.FieldLogger) *disk {
	d := &disk{database: db, log: log, alone: alone}
	d.waiting, d.giveUp = context.WithCancel(context.Background())
	d.running, d.stall = context.WithCancelCause(context.Background())
	return d
}

// untilStall returns a context that ends, with the cause, once a write has to wait for the
// disk. It has ended already if one is waiting.
func (d *disk) untilStall() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running
}

// noteOutcome begins a stall after a failed write, and ends it after one that succeeded.
func (d *disk) noteOutcome(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.stall(err)
	} else if d.running.Err() != nil {
		d.running, d.stall = context.WithCancelCause(context.Background())
	}
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

// StoreLogs retries on the only manager until the disk works again. That manager thus stays the primary, and serves
// whatever needs no write. One of several managers fails instead, so that another takes over.
func (d *disk) StoreLogs(entries []*raft.Log) error {
	for {
		err := d.write(func() error { return d.database.StoreLogs(entries) })
		if err != nil && !d.alone() {
			return err
		}
		if d.noteOutcome(err); err == nil || !pace.Pause(d.waiting, retryInterval) {
			return err
		}
	}
}

func (d *disk) Set(key, value []byte) error {
	return d.write(func() error { return d.database.Set(key, value) })
}

func (d *disk) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		d.setTerm(value)
		return nil
	}
	if string(key) == voteTermKey && d.newcomer.Load() {
		return errNewcomer // Raft casts no vote that it cannot write down
	}
	return d.write(func() error {
		// Raft writes a vote's term, and then its candidate. If only the first succeeded, the
		// last term's candidate would have this one's vote, however short its log.
		if string(key) == voteTermKey {
			if err := d.database.Set([]byte(candidateKey), nil); err != nil {
				return err
			}
		}
		return d.database.SetUint64(key, value)
	})
}

// setTerm leaves a term that it cannot write to the next write. It is safe to forget a term
// in which this manager has stored neither a vote nor an entry.
func (d *disk) setTerm(term uint64) {
	d.writing.Lock()
	d.pendingTerm = max(d.pendingTerm, term)
	d.writing.Unlock()
	_ = d.write(func() error { return nil })
}

// write stores any pending term and then makes a change, and logs when the disk fails or recovers.
func (d *disk) write(change func() error) (err error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.pendingTerm != 0 {
		err = d.database.SetUint64([]byte(termKey), d.pendingTerm)
	}
	if err == nil {
		d.pendingTerm, err = 0, change()
	}
	switch {
	case err != nil && d.failed == nil:
		d.log.WithError(err).Error("Cannot write to the data folder: free or repair its disk")
	case err == nil && d.failed != nil:
		d.log.Info("The data folder can be written again")
	}
	if d.failed = nil; err != nil {
		d.failed = unwritable(err)
	}
	return d.failed
}

// failure returns the error of the last write.
func (d *disk) failure() error {
	d.writing.Lock()
	defer d.writing.Unlock()
	return d.failed
}

// probe returns the error of the last write or, if that succeeded, the error of a trial write in dir.
func (d *disk) probe(dir string) error {
	if err := d.failure(); err != nil {
		return err
	}
	d.probing.Lock()
	defer d.probing.Unlock()
	path := filepath.Join(dir, probeFile)
	if err := cmp.Or(os.WriteFile(path, make([]byte, probeSize), 0o600), os.Remove(path)); err != nil {
		return unwritable(err)
	}
	return nil
}

func unwritable(cause error) error {
	return fault.Unavailable("the manager cannot write to its data folder (%v): free or repair that disk", cause)
}
