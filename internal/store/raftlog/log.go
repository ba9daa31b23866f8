// Package raftlog is the replicated log under the store: hashicorp/raft on bbolt. It decides which manager is the
// primary (Raft's leader) and which managers vote, and it feeds committed entries to a [Machine]. It does not know
// what the entries mean.
//
// [Read] checks a folder for damage without changing it, and [Folder.Start] then runs the log on it. The package
// adds three things to Raft: it survives a full disk (disk.go), it lets a manager that has lost its folder return
// safely (newcomer.go), and it can prove that this manager is still the primary (leadership.go).
package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"go.etcd.io/bbolt"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// ErrNotWritten marks a write that certainly was not made. After any other error a write may still take effect, and
// the error says so.
var ErrNotWritten = errors.New("nothing was written")

// ErrNotPrimary marks a write that was not made because this manager is not the primary.
var ErrNotPrimary = notWritten(
	fault.Unavailable("this manager is not the primary, or has lost its quorum: see docker info"))

var (
	errClosed         = notWritten(errors.New("the store is closed"))
	errPrimaryChanged = fault.Unavailable("the primary changed meanwhile, so this may or may not have taken effect")
)

func notWritten(err error) error { return fault.Also(err, ErrNotWritten) }

// Config says how one manager takes part in the log.
type Config struct {
	// ID names the manager. It must be the same at every start.
	ID string
	Peering
	Logger logrus.FieldLogger
}

// Peering connects a log to those of other managers. The zero value is for a manager that can have no peers.
type Peering struct {
	// Network is given a manager's ID in place of its address, so that the log never holds a stale address.
	Network raft.StreamLayer
	// Join makes a manager with an empty folder wait to be added to a cluster instead of founding one.
	Join bool
}

// Log is one manager's running copy of the log. It is safe for concurrent use.
type Log struct {
	replica *replica
	opened  time.Time

	term     atomic.Pointer[ownTerm] // never nil
	endTerms func()                  // ends the current term, and followTerms

	mu     sync.Mutex // guards closed, and orders it with additions to calls
	closed bool
	calls  sync.WaitGroup
}

// Start runs the log in the folder, and applies it to an empty machine. For the only manager it returns once every
// entry has been applied. For one of several it returns at once: see [Machine] for what reads show meanwhile.
func (f *Folder) Start(ctx context.Context, machine Machine, config Config) (*Log, error) {
	db, err := openDatabase(databasePath(f.dir), bbolt.Options{})
	if err != nil {
		return nil, err
	}
	return f.start(ctx, db, machine, config)
}

// start takes over db, and closes it on failure.
func (f *Folder) start(ctx context.Context, db database, machine Machine, config Config) (*Log, error) {
	r, err := startReplica(f, db, machine, config)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	following, endTerms := context.WithCancel(context.Background())
	l := &Log{replica: r, opened: time.Now(), endTerms: endTerms}
	l.term.Store(&ownTerm{})
	r.background.Go(func() { l.followTerms(following) })
	if err = r.check(config.Peering); err == nil && r.isSoleVoter() {
		err = l.electSelf(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// electSelf returns once the only voter has become the primary.
func (l *Log) electSelf(ctx context.Context) error {
	if err := l.replica.callElection(); err != nil {
		return err
	}
	// If the vote cannot be written, Raft repeats the election for ever and reports nothing. So poll the disk too.
	for tick := time.Tick(retryInterval); ; {
		changed := l.Changed()
		if err := cmp.Or(ctx.Err(), l.Err()); err != nil || l.Term() != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-tick:
			if err := l.replica.disk.failure(); err != nil {
				return err
			}
		}
	}
}

// ID returns the ID of this manager.
func (l *Log) ID() string { return string(l.replica.id) }

// Err returns an error if an entry could not be applied, as when a newer Shoal wrote it.
func (l *Log) Err() error { return l.replica.fsm.failure() }

// Changed returns a channel that closes when the machine, the primary or the set of managers next changes.
func (l *Log) Changed() <-chan struct{} { return l.replica.fsm.changes.Next() }

// Await returns once holds is true, or ctx has ended. It asks again each time that [Log.Changed] fires.
func (l *Log) Await(ctx context.Context, holds func() bool) error {
	return l.replica.fsm.changes.Await(ctx, holds)
}

// Close finishes the writes under way and releases the folder. It may be called again.
func (l *Log) Close() error {
	l.mu.Lock()
	wasClosed := l.closed
	l.closed = true
	l.mu.Unlock()
	if wasClosed {
		return nil
	}
	l.replica.disk.giveUp()
	l.calls.Wait() // Raft may never answer a call that is under way when it shuts down
	l.endTerms()
	return l.replica.stop()
}

// Writable fails with [ErrNotWritten] if a write would be refused now. It does no I/O, so callers can ask before
// they do something that they would then have to record.
func (l *Log) Writable() error {
	if l.Term() == nil {
		return ErrNotPrimary
	}
	if cause := context.Cause(l.replica.disk.untilStall()); cause != nil {
		return notWritten(cause)
	}
	return nil
}

// DiskError returns why this manager cannot write to its data folder, or nil. It makes a trial write, because the
// database may still have free pages on a disk that is full.
func (l *Log) DiskError() error { return l.replica.disk.probe(l.replica.dir) }

// Append returns once the entry that encode returns is committed and applied. After any error but [ErrNotWritten],
// the entry may still take effect.
//
// A follower does not call encode: its state may be stale, so an error from encode could mislead the caller.
func (l *Log) Append(ctx context.Context, encode func() ([]byte, error)) error {
	if l.replica.raft.State() == raft.Follower {
		return ErrNotPrimary
	}
	entry, err := encode()
	untilStall := l.replica.disk.untilStall()
	if err := cmp.Or(err, context.Cause(untilStall), ctx.Err()); err != nil {
		return notWritten(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(untilStall, cancel)()
	if err = l.callRaft(ctx, func() error { return l.replica.append(entry) }); !errors.Is(err, ErrNotWritten) {
		trail.Store(ctx)
	}
	switch {
	case err == nil, errors.Is(err, ErrNotWritten), errors.Is(err, errPrimaryChanged):
		return err
	case untilStall.Err() != nil:
		return fmt.Errorf("%w; this change may then still take effect", context.Cause(untilStall))
	}
	return fmt.Errorf("%w; this change may still take effect", err)
}

// callRaft makes a call in the background, because Raft's calls cannot be cancelled, and waits for it until ctx ends.
func (l *Log) callRaft(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return notWritten(err)
	}
	done := make(chan error, 1)
	l.mu.Lock()
	if l.closed {
		done <- errClosed
	} else {
		l.calls.Go(func() { done <- call() })
	}
	l.mu.Unlock()

	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		switch {
		case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
			return ErrNotPrimary
		case errors.Is(err, raft.ErrLeadershipLost):
			return errPrimaryChanged
		}
		return err
	}
}
