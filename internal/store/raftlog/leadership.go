package raftlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// ownTerm is this manager's current term as the primary, or else its last one.
type ownTerm struct {
	ctx    context.Context // nil once the term has ended
	number uint64          // Raft's number for it
}

// Term returns a context that ends when this manager ceases to be the primary, or nil if
// it is not. During a term, reads show all that was ever written.
func (l *Log) Term() context.Context { return l.term.Load().ctx }

// Primary returns the ID of the primary, if one is known, and when this manager last heard
// from a primary.
func (l *Log) Primary() (id string, heard time.Time) {
	r := l.replica.raft
	if r.State() == raft.Leader {
		return l.ID(), time.Now()
	}
	_, leader := r.LeaderWithID()
	if heard = r.LastContact(); heard.IsZero() {
		heard = l.opened
	}
	return string(leader), heard
}

// Verify proves that no other manager had become the primary when it was called. A manager
// that was paused or cut off believes in its term for a moment longer than is true.
//
// The proof is that a quorum of voters accepts a heartbeat which was sent after the call. It
// takes one round trip, or none for the only manager, and no write to any disk.
func (l *Log) Verify(ctx, term context.Context) error {
	if !l.replica.isSoleVoter() && !l.confirmed(ctx) {
		return errors.Join(ctx.Err(), ErrNotPrimary)
	}
	if term.Err() != nil {
		return ErrNotPrimary
	}
	return nil
}

// Spread tells the other managers at once that the writes so far are committed. They would otherwise apply the last of
// them only with the next, or up to a tenth of a second later.
func (l *Log) Spread(ctx context.Context) error {
	if l.replica.isSoleVoter() {
		return nil
	}
	return l.callRaft(ctx, func() error { return l.replica.raft.Barrier(0).Error() })
}

// Leads reports whether this manager is the primary. It is Verify, but costs no round trip if a
// quorum has accepted a heartbeat within maxAge, which must be shorter than an election.
func (l *Log) Leads(ctx context.Context, maxAge time.Duration) bool {
	term := l.term.Load()
	return term.ctx != nil && (time.Since(l.replica.confirmedAt(term.number)) < maxAge || l.Verify(ctx, term.ctx) == nil)
}

// confirmed waits for a quorum of voters to accept a heartbeat that is sent from now on, and reports whether it did.
func (l *Log) confirmed(ctx context.Context) bool {
	r, asked, term := l.replica, time.Now(), l.term.Load()
	// VerifyLeader is called only to have heartbeats sent at once. Its success proves nothing, because it also counts
	// answers to earlier heartbeats, and answers from managers without a vote.
	if term.ctx == nil || l.callRaft(ctx, func() error { return r.raft.VerifyLeader().Error() }) != nil {
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term.ctx, cancel)()
	return r.contacts.changes.Await(ctx, func() bool { return r.confirmedAt(term.number).After(asked) }) == nil
}

// StepDown hands over to another manager, if this is the primary and there is another. The cluster then need not wait
// for an election.
func (l *Log) StepDown(ctx context.Context) error {
	if l.Term() == nil || l.replica.isSoleVoter() {
		return nil
	}
	return l.handOver(ctx, l.replica.votersBut(l.replica.id), 1)
}

// StepDownToQuorum is StepDown, but fails unless the other voters that are fit and that answer are a quorum without
// this one.
func (l *Log) StepDownToQuorum(ctx context.Context, fit func(id string) bool) error {
	others := l.replica.votersBut(l.replica.id)
	quorum := (len(others)+1)/2 + 1
	return l.handOver(ctx, slices.DeleteFunc(others, func(o raft.Server) bool { return !fit(string(o.ID)) }), quorum)
}

// handOver makes one of the candidates the primary, if enough of them answer.
func (l *Log) handOver(ctx context.Context, candidates []raft.Server, enough int) error {
	// Left to itself, Raft may well choose a manager that is down.
	answering := l.replica.contacts.answering(ctx, candidates, enough)
	if len(answering) < enough {
		return errors.New("too few other managers can take over")
	}
	next := answering[0]
	transfer := func() error { return l.replica.raft.LeadershipTransferToServer(next.ID, next.Address).Error() }
	if err := l.callRaft(ctx, transfer); err != nil {
		return err
	}
	// Wait for the election, because the next primary may need this manager's vote.
	return l.Await(ctx, func() bool {
		primary, _ := l.Primary()
		return l.Term() == nil && primary != ""
	})
}

// followTerms keeps l.term up to date, and announces its changes, until ctx ends.
func (l *Log) followTerms(ctx context.Context) {
	barrier := func() error { return l.replica.raft.Barrier(0).Error() }
	for leading := false; ctx.Err() == nil; {
		term, end := context.WithCancel(ctx)
		number := l.replica.raft.CurrentTerm()
		// The winner of an election may not have applied all of the log yet. The barrier waits for that.
		if leading && l.callRaft(ctx, barrier) == nil && l.Err() == nil {
			l.replica.fsm.endPreview()
			l.setTerm(ownTerm{term, number})
		}
		select {
		case leading = <-l.replica.raft.LeaderCh(): // true twice in a row means that a term ended and another began
		case <-ctx.Done():
		}
		end()
		l.setTerm(ownTerm{number: l.term.Load().number})
	}
}

func (l *Log) setTerm(term ownTerm) {
	l.term.Store(&term)
	l.replica.fsm.changes.Announce()
}
