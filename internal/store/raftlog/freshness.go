package raftlog

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// CurrentAsOf returns the last moment at which this manager is known to have had every
// committed write. It is zero if there has been none since the log was started. To hear
// from the primary is not enough: a manager with a full disk hears, and falls behind.
func (l *Log) CurrentAsOf() time.Time {
	term := l.term.Load()
	if term.ctx != nil && l.replica.isSoleVoter() {
		return time.Now()
	}
	led, followed := l.replica.confirmedAt(term.number), l.replica.freshness.asOf()
	return slices.MaxFunc([]time.Time{led, followed}, time.Time.Compare)
}

// freshness tracks how far a follower lags. It takes a commit index that the primary has sent as its target. Once
// that is applied, the follower is known to be current as of the moment when the target arrived.
type freshness struct {
	mu       sync.Mutex
	target   uint64    // a commit index that the primary has sent, or 0
	targetAt time.Time // when that arrived
	reached  time.Time // the targetAt of the last target that was applied
}

// advance reports whether the last target has been applied, and if so takes the next one.
func (f *freshness) advance(committed, applied uint64) (caughtUp bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if applied < f.target {
		return false
	}
	caughtUp = f.target > 0
	f.reached, f.target, f.targetAt = f.targetAt, committed, time.Now()
	return caughtUp
}

func (f *freshness) asOf() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reached
}

// relayCalls passes the other managers' calls on to Raft, and on the way reads the primary's commit index, which Raft
// does not expose. Even an idle primary sends that several times a second.
func (r *replica) relayCalls(from <-chan raft.RPC, to chan<- raft.RPC) {
	for {
		var call raft.RPC
		select {
		case call = <-from:
		case <-r.stopping:
			return
		}
		request, ok := call.Command.(*raft.AppendEntriesRequest)
		if ok && request.LeaderCommitIndex > 0 && request.Term >= r.raft.CurrentTerm() &&
			r.freshness.advance(request.LeaderCommitIndex, r.raft.AppliedIndex()) {
			r.disk.noteCaughtUp()
			r.fsm.endOverwrittenPreview(r.disk)
		}
		select {
		case to <- call:
		case <-r.stopping:
			return
		}
	}
}
