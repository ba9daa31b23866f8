// Package store keeps what the engines cannot: facts about the cluster that
// must outlive a manager. A write is on the disks of most managers before it
// returns, and a read comes from memory.
//
// The store is a Raft log. Only its leader, the primary, can write; the reads of
// other managers may lag. Each kind of fact is a table in a file of its own; state.go
// says how to add one.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// ErrNotWritten marks a write that surely was not made. After any other error a write may
// still take effect, and the error says so.
var ErrNotWritten = errors.New("nothing was written")

// ErrNotPrimary marks a write that was not made, because this manager is not the primary.
var ErrNotPrimary = notWritten(fault.Unavailable("this manager is not the primary, or has lost its quorum: see docker info"))

var (
	errClosed         = notWritten(errors.New("the store is closed"))
	errPrimaryChanged = fault.Unavailable("the primary changed meanwhile, so this may or may not have taken effect")
)

func notWritten(err error) error { return fault.Also(err, ErrNotWritten) }

// Store is safe for concurrent use.
type Store struct {
	machine    *machine
	replica    *replica
	leadership *leadership
	reports    reports
	enlisting  sync.Mutex // orders the adding of managers with a rise of the format

	mu     sync.Mutex // guards closed, and orders it with additions to calls
	closed bool
	calls  sync.WaitGroup
}

// Open opens the store of a manager that has no peers.
func Open(ctx context.Context, dir, serverID string, log logrus.FieldLogger) (*Store, error) {
	return OpenShared(ctx, dir, serverID, Peering{}, log)
}

// OpenShared opens the store in dir, or creates it there. The serverID must be the same
// every time. For the only manager, it returns once all that was ever written can be
// read; one of several goes by its own log until it hears from the primary.
func OpenShared(ctx context.Context, dir, serverID string, peering Peering, log logrus.FieldLogger) (*Store, error) {
	s, err := open(ctx, dir, serverID, peering, log)
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	return s, nil
}

func open(ctx context.Context, dir, serverID string, peering Peering, log logrus.FieldLogger) (*Store, error) {
	config := raftConfig(serverID, log)
	founder := config
	if peering.Join {
		founder = nil
	}
	db, found, err := openFolder(dir, founder)
	if err != nil {
		return nil, err
	}
	return start(ctx, dir, db, found.preview(), config, peering, log)
}

// start runs a store on db, which it takes over.
func start(ctx context.Context, dir string, db database, known *preview, config *raft.Config, peering Peering, log logrus.FieldLogger) (*Store, error) {
	m := newMachine()
	m.formatRose = func(format int) {
		if err := markFormat(dir, format); err != nil { // the next start tries again
			log.WithError(err).Error("Cannot mark the store's folder with its new format")
		}
	}
	r, err := startReplica(dir, db, known, config, peering, m, log)
	if err != nil {
		return nil, err
	}
	s := &Store{machine: m, replica: r, leadership: &leadership{opened: time.Now()}, reports: reports{last: map[string]receivedReport{}}}
	s.followLeadership()
	if err = r.check(peering); err == nil && r.isSoleVoter() {
		if err = s.takeOffice(ctx); err == nil {
			err = s.RaiseFormat(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) takeOffice(ctx context.Context) error {
	if err := s.replica.callElection(); err != nil {
		return err
	}
	// An election that cannot be written is held again and again, and announces nothing.
	for tick := time.Tick(retryInterval); ; {
		changed := s.Changed()
		if err := cmp.Or(ctx.Err(), s.machine.failure()); err != nil || s.Term() != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-tick:
			if err := s.replica.disk.failure(); err != nil {
				return err
			}
		}
	}
}

// ID returns the ID of this manager.
func (s *Store) ID() string { return string(s.replica.id) }

// Err reports whether the state lacks part of the log, as when a newer Shoal wrote that.
func (s *Store) Err() error { return s.machine.failure() }

// Changed returns a channel that closes at the next change of the state or of the primary.
func (s *Store) Changed() <-chan struct{} { return s.machine.changes.next() }

// Await returns once a condition on the store holds, or ctx has ended.
func (s *Store) Await(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil {
		changed := s.Changed()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Close finishes the writes under way and releases the folder. Reads go on
// working. It may be called again.
func (s *Store) Close() error {
	s.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	s.replica.disk.giveUp()
	s.calls.Wait() // Raft may never answer a call that its shutdown overtakes
	s.leadership.stop()
	return s.replica.stop()
}

// Writable fails, with ErrNotWritten, if a write would be refused now. It does no I/O, so
// callers can ask before they do something that they would then have to record.
func (s *Store) Writable() error {
	if s.Term() == nil {
		return ErrNotPrimary
	}
	if flowing := s.replica.disk.flowing(); flowing.Err() != nil {
		return notWritten(context.Cause(flowing))
	}
	return nil
}

// DiskError returns why this manager cannot write to its data folder, or nil. It makes a
// trial write, since the database may have room to spare on a disk that is full.
func (s *Store) DiskError() error { return s.replica.disk.probe(s.replica.dir) }

// commit returns once cmd is on disk and applied. After any error but ErrNotWritten,
// cmd may still take effect.
func (s *Store) commit(ctx context.Context, cmd command) error {
	if s.replica.raft.State() == raft.Follower { // whose format may lag behind the primary's
		return ErrNotPrimary
	}
	entry, err := json.Marshal(cmd)
	flowing := s.replica.disk.flowing()
	if err := cmp.Or(err, s.checkReadable(cmd), context.Cause(flowing), ctx.Err()); err != nil {
		return notWritten(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(flowing, cancel)()
	if err = s.callRaft(ctx, func() error { return s.replica.append(entry) }); !errors.Is(err, ErrNotWritten) {
		trail.Store(ctx)
	}
	switch {
	case err == nil, errors.Is(err, ErrNotWritten), errors.Is(err, errPrimaryChanged):
		return err
	case flowing.Err() != nil:
		return fmt.Errorf("%w; this change may then still take effect", context.Cause(flowing))
	}
	return fmt.Errorf("%w; this change may still take effect", err)
}

// callRaft makes a call that no context can end, and waits for it while ctx lasts.
func (s *Store) callRaft(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return notWritten(err)
	}
	done := make(chan error, 1)
	s.mu.Lock()
	if s.closed {
		done <- errClosed
	} else {
		s.calls.Go(func() { done <- call() })
	}
	s.mu.Unlock()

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
