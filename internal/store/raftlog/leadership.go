package raftlog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// leadership is what this manager knows of its own terms as the primary.
type leadership struct {
	opened time.Time
	stop   func() // ends followLeadership, and waits for its goroutine

	mu     sync.Mutex
	term   context.Context // nil between terms
	number uint64          // Raft's number for the current term, or for the last one
}

func (l *leadership) current() (term context.Context, number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term, l.number
}

// Term returns a context that ends when this manager ceases to be the primary, or nil if
// it is not. During a term, reads show all that was ever written.
func (l *Log) Term() context.Context {
	term, _ := l.leadership.current()
	return term
}

// Primary returns the ID of the primary, if one is known, and when this manager last heard
// from a primary.
func (l *Log) Primary() (id string, heard time.Time) {
	r := l.replica.raft
	if r.State() == raft.Leader {
		return l.ID(), time.Now()
	}
	_, leader := r.LeaderWithID()
	if heard = r.LastContact(); heard.IsZero() {
		heard = l.leadership.opened
	}
	return string(leader), heard
}

// Verify proves that no other manager had become the primary when it was called. A manager
// that was paused or cut off believes in its term for a moment longer than is true.
//
// The proof is that a quorum of voters accepts a heartbeat which was sent after the call. It
// takes one round trip, or none for the only manager, and no write to any disk.
func (l *Log) Verify(ctx, term context.Context) error {
	if !l.replica.isSoleVoter() {
		if err := l.awaitConfirmation(ctx); err != nil {
			return errors.Join(ctx.Err(), ErrNotPrimary)
		}
	}
	if term.Err() != nil {
		return ErrNotPrimary
	}
	return nil
}

// Leads reports whether this manager is the primary. It is Verify, but costs no round trip if a
// quorum has accepted a heartbeat within maxAge, which must be shorter than an election.
func (l *Log) Leads(ctx context.Context, maxAge time.Duration) bool {
	term, number := l.leadership.current()
	return term != nil && (time.Since(l.replica.confirmedAt(number)) < maxAge || l.Verify(ctx, term) == nil)
}

func (l *Log) awaitConfirmation(ctx context.Context) error {
	r, asked := l.replica, time.Now()
	term, number := l.leadership.current()
	if term == nil {
		return ErrNotPrimary
	}
	// VerifyLeader is called only to have heartbeats sent at once. Its success proves nothing, because it also counts
	// answers to earlier heartbeats, and answers from managers without a vote.
	if err := l.callRaft(ctx, func() error { return r.raft.VerifyLeader().Error() }); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	return r.contacts.changes.await(ctx, func() bool { return r.confirmedAt(number).After(asked) })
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

// followLeadership keeps l.leadership up to date, and announces its changes, until leadership.stop is called.
func (l *Log) followLeadership() {
	l.replica.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.LeaderObservation, raft.PeerObservation:
			l.replica.fsm.changes.announce()
		}
		return false // this filter has done the work, so nothing is left to send
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() { l.followTerms(ctx) })
	l.leadership.stop = func() {
		cancel()
		following.Wait()
	}
}

func (l *Log) followTerms(ctx context.Context) {
	barrier := func() error { return l.replica.raft.Barrier(0).Error() }
	for leading := false; ctx.Err() == nil; {
		term, end := context.WithCancel(ctx)
		number := l.replica.raft.CurrentTerm()
		// The winner of an election may not have applied all of the log yet. The barrier waits for that.
		if leading && l.callRaft(ctx, barrier) == nil && l.Err() == nil {
			l.replica.fsm.endPreview()
			l.setTerm(term, number)
		}
		select {
		case leading = <-l.replica.raft.LeaderCh(): // true twice in a row means that a term ended and another began
		case <-ctx.Done():
		}
		end()
		l.setTerm(nil, 0) //nolint:staticcheck // a nil context means that there is no term
	}
}

func (l *Log) setTerm(term context.Context, number uint64) {
	l.leadership.mu.Lock()
	l.leadership.term, l.leadership.number = term, max(l.leadership.number, number)
	l.leadership.mu.Unlock()
	l.replica.fsm.changes.announce()
}
