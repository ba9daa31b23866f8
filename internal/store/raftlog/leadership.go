package store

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
	stop   func() // ends the watching, and waits for that

	mu     sync.Mutex
	term   context.Context // nil between terms
	number uint64          // Raft's number for the present or the last of them
}

func (l *leadership) current() (term context.Context, number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term, l.number
}

// Term returns a context that ends when this manager ceases to be the primary, or nil if
// it is not. During a term, reads show all that was ever written.
func (s *Store) Term() context.Context {
	term, _ := s.leadership.current()
	return term
}

// Primary returns the ID of the primary, if one is known, and when this manager last had
// word that there was one.
func (s *Store) Primary() (id string, heard time.Time) {
	r := s.replica.raft
	if r.State() == raft.Leader {
		return s.ID(), time.Now()
	}
	_, leader := r.LeaderWithID()
	if heard = r.LastContact(); heard.IsZero() {
		heard = s.leadership.opened
	}
	return string(leader), heard
}

// Verify proves that no other manager had become the primary when it was called. A manager
// that was paused or cut off believes in its term for a moment longer than is true.
//
// The proof is that a quorum of voters accepts a heartbeat which was sent after the call. It
// takes one round trip, or none for the only manager, and no write to any disk.
func (s *Store) Verify(ctx, term context.Context) error {
	if !s.replica.isSoleVoter() {
		if err := s.awaitConfirmation(ctx); err != nil {
			return errors.Join(ctx.Err(), ErrNotPrimary)
		}
	}
	if term.Err() != nil {
		return ErrNotPrimary
	}
	return nil
}

// Leads reports whether this manager is the primary. It is Verify, but costs no round trip if a
// quorum has accepted a heartbeat that is at most maxAge old, since an election takes longer.
func (s *Store) Leads(ctx context.Context, maxAge time.Duration) bool {
	term, number := s.leadership.current()
	return term != nil && (time.Since(s.replica.confirmedAt(number)) < maxAge || s.Verify(ctx, term) == nil)
}

func (s *Store) awaitConfirmation(ctx context.Context) error {
	r, asked := s.replica, time.Now()
	term, number := s.leadership.current()
	if term == nil {
		return ErrNotPrimary
	}
	// Raft's own check serves to send heartbeats at once. It proves nothing, because it counts
	// the answers to earlier heartbeats, and those of managers without a vote.
	if err := s.callRaft(ctx, func() error { return r.raft.VerifyLeader().Error() }); err != nil {
		return err
	}
	for {
		changed := r.contacts.changes.next()
		if r.confirmedAt(number).After(asked) {
			return nil
		}
		select {
		case <-changed:
		case <-term.Done():
			return ErrNotPrimary
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// StepDown hands over to another manager, if this is the primary and there is one. That
// spares the cluster an election.
func (s *Store) StepDown(ctx context.Context) error {
	if s.Term() == nil || s.replica.isSoleVoter() {
		return nil
	}
	return s.handOver(ctx, s.replica.votersBut(s.replica.id), 1)
}

// GiveWay is StepDown for a primary whose disk fails. It stays unless the others can store
// writes without it. Raft resigns over a write that fails, but then elects the same manager
// again, for as long as its database has room for a vote.
func (s *Store) GiveWay(ctx context.Context) error {
	others := s.replica.votersBut(s.replica.id)
	quorum := (len(others)+1)/2 + 1
	sound := slices.DeleteFunc(others, func(other raft.Server) bool { return s.Report(string(other.ID)).DiskError != "" })
	return s.handOver(ctx, sound, quorum)
}

// handOver makes one of the candidates the primary, if enough of them answer.
func (s *Store) handOver(ctx context.Context, candidates []raft.Server, enough int) error {
	// Left to itself, Raft may well choose a manager that is down.
	heirs := s.replica.contacts.answering(ctx, candidates, enough)
	if len(heirs) < enough {
		return errors.New("too few other managers can take over")
	}
	if err := s.callRaft(ctx, func() error { return s.replica.raft.LeadershipTransferToServer(heirs[0].ID, heirs[0].Address).Error() }); err != nil {
		return err
	}
	// The heir may need this manager's vote.
	return s.Await(ctx, func() bool {
		primary, _ := s.Primary()
		return s.Term() == nil && primary != ""
	})
}

func (s *Store) followLeadership() {
	ctx, cancel := context.WithCancel(context.Background())
	observations := make(chan raft.Observation, 64)
	s.replica.raft.RegisterObserver(raft.NewObserver(observations, false, nil))

	var tasks sync.WaitGroup
	tasks.Go(func() { s.followTerms(ctx) })
	tasks.Go(func() { s.followObservations(ctx, observations) })
	s.leadership.stop = func() {
		cancel()
		tasks.Wait()
	}
}

func (s *Store) followTerms(ctx context.Context) {
	for leading := false; ctx.Err() == nil; {
		term, end := context.WithCancel(ctx)
		number := s.replica.raft.CurrentTerm()
		// Winning an election proves nothing of what has been applied.
		if leading && s.callRaft(ctx, func() error { return s.replica.raft.Barrier(0).Error() }) == nil && s.Err() == nil {
			s.machine.endPreview()
			s.setTerm(term, number)
		}
		select {
		case leading = <-s.replica.raft.LeaderCh(): // true twice in a row is two terms
		case <-ctx.Done():
		}
		end()
		s.setTerm(nil, 0) //nolint:staticcheck // no term is no context
	}
}

func (s *Store) setTerm(term context.Context, number uint64) {
	l := s.leadership
	l.mu.Lock()
	l.term, l.number = term, max(l.number, number)
	l.mu.Unlock()
	s.machine.changes.announce()
}

func (s *Store) followObservations(ctx context.Context, observations <-chan raft.Observation) {
	for {
		select {
		case <-ctx.Done():
			return
		case o := <-observations:
			switch o.Data.(type) {
			case raft.LeaderObservation, raft.PeerObservation:
				s.machine.changes.announce()
			}
		}
	}
}
