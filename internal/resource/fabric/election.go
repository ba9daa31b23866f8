package fabric

import (
	"context"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
)

const (
	// longestElection is a little over the 20 s within which managers give up on their leader.
	longestElection = 22 * time.Second
	// shortestDoubt is long enough for a leader that has missed a question to be found unwell.
	shortestDoubt = 3 * time.Second
)

// leadership is what is known of the swarm's leader without asking. Until there is another, a
// manager passes questions on to a lost leader and waits 20 s for the answer. For all that
// time it holds a lock, without which its engine attaches no container and answers no ping.
type leadership struct {
	mu      sync.Mutex
	leader  *engine.Engine // nil if unknown, or not one of the cluster's nodes
	doubted time.Time      // zero unless the leader has since failed to answer
}

func (l *leadership) get() *engine.Engine {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leader
}

func (l *leadership) set(leader *engine.Engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leader, l.doubted = leader, time.Time{}
}

func (l *leadership) doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.doubted.IsZero() {
		l.doubted = time.Now()
	}
}

// Electing reports whether the swarm may be between leaders, so that its engines should be
// asked nothing that concerns it.
func (f *Fabric) Electing() bool {
	if f == nil {
		return false
	}
	l := &f.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leader == nil {
		return false
	}
	well := l.leader.Status().Health == 100
	if !well && l.doubted.IsZero() {
		l.doubted = time.Now()
	}
	if since := time.Since(l.doubted); !l.doubted.IsZero() && (since > longestElection || well && since > shortestDoubt) {
		l.leader, l.doubted = nil, time.Time{}
	}
	return !l.doubted.IsZero()
}

// FollowRecord is for a replica, which does not look at the swarm. It takes the leader to be the
// one that the primary has recorded, unless that is lost already.
func (f *Fabric) FollowRecord() {
	if f == nil {
		return
	}
	if leader := f.engines.ByID(f.store.Fabric().Leader); leader == nil || leader.Status().Health == 100 {
		f.leadership.set(leader)
	}
}

// NoteChange is for each event of the swarm. It takes a leader to change anything, and a new
// one begins by marking every node.
func (f *Fabric) NoteChange() {
	l := &f.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.doubted.IsZero() {
		l.leader, l.doubted = nil, time.Time{}
	}
}

// AwaitLeader returns once an election is over, or should be.
func (f *Fabric) AwaitLeader(ctx context.Context) error {
	for f.Electing() {
		select {
		case <-time.After(controlPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
