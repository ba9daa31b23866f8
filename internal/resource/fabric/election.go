package fabric

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// longestElection is a little over the 20 s within which managers give up on their leader.
	longestElection = 22 * time.Second
	// shortestSuspicion is how long a leader that failed to answer stays suspected while it still seems healthy. By
	// then its health would show a real failure.
	shortestSuspicion = 3 * time.Second
)

// election tracks whether the swarm may be between leaders, without asking it. Asking would do harm: until there
// is a new leader, a manager forwards each question to the lost one and waits 20 s for the answer. All that time
// it holds a lock without which its engine attaches no container and answers no ping.
type election struct {
	mu        sync.Mutex
	leader    *view.Engine // nil if unknown, or not one of the cluster's nodes
	suspected time.Time    // when the leader first failed to answer, or zero
}

func (el *election) getLeader() *view.Engine {
	el.mu.Lock()
	defer el.mu.Unlock()
	return el.leader
}

func (el *election) setLeader(leader *view.Engine) {
	el.mu.Lock()
	defer el.mu.Unlock()
	el.leader, el.suspected = leader, time.Time{}
}

func (el *election) suspect() {
	el.mu.Lock()
	defer el.mu.Unlock()
	el.suspected = cmp.Or(el.suspected, time.Now())
}

func (el *election) isUnderWay() bool {
	el.mu.Lock()
	defer el.mu.Unlock()
	if el.leader == nil {
		return false
	}
	healthy := el.leader.Status().Health == 100
	if !healthy && el.suspected.IsZero() {
		el.suspected = time.Now()
	}
	since := time.Since(el.suspected)
	if !el.suspected.IsZero() && (since > longestElection || healthy && since > shortestSuspicion) {
		el.leader, el.suspected = nil, time.Time{}
	}
	return !el.suspected.IsZero()
}

// end notes that the swarm has a leader. If the last one was suspected, it is not known which.
func (el *election) end() {
	el.mu.Lock()
	defer el.mu.Unlock()
	if !el.suspected.IsZero() {
		el.leader, el.suspected = nil, time.Time{}
	}
}

// Electing reports whether the swarm may be between leaders. If so, its engines must not be asked about it.
func (f *Fabric) Electing() bool { return f != nil && f.election.isUnderWay() }

// FollowRecord takes the swarm's leader from the primary's record, unless that node is already unhealthy. It is
// for a replica, which does not read the swarm itself.
func (f *Fabric) FollowRecord() {
	if f == nil {
		return
	}
	leader := f.members.engines.ByID(f.members.store.Fabric.Get().Leader)
	if leader == nil || leader.Status().Health == 100 {
		f.election.setLeader(leader)
	}
}

// NoteChange must be called for each event of the swarm. An event ends an election, because only a leader can
// change anything, and a new leader begins by updating every node.
func (f *Fabric) NoteChange() { f.election.end() }

// AwaitLeader waits until an election is over, or has lasted longer than any should.
func (f *Fabric) AwaitLeader(ctx context.Context) error {
	if !pace.Until(ctx, controlPoll, func() bool { return !f.Electing() }) {
		return ctx.Err()
	}
	return nil
}
