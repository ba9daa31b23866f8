// Package leadership says which manager is the primary, and whether this one may act as it.
//
// The primary is the leader that Raft has elected, and a term is one unbroken stretch of its leadership.
// A term is a context, which ends when the term does. Being elected is not enough to place containers:
// a new primary must first catch up with what its predecessor did on the engines.
package leadership

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// The primary sends ten heartbeats a second. When the last is older than staleHeartbeat, a request
	// that is passed on to the primary is likely to be lost.
	staleHeartbeat = 400 * time.Millisecond
	// electionTime is how long an election takes at most, if there is a quorum.
	electionTime = 3 * time.Second
	pollInterval = 10 * time.Millisecond
)

var errNotJoined = fault.Unavailable("this manager has not joined the others yet: its log says why")

// Leadership is safe for concurrent use.
type Leadership struct {
	store  *store.Store
	addrOf func(id string) string

	awake    pace.Wakefulness
	started  chan struct{}
	caughtUp atomic.Pointer[context.Context] // the last term for which this manager has caught up
}

// New follows the leadership of a store. AddrOf returns a manager's address, and may be nil.
func New(shared *store.Store, addrOf func(id string) string) *Leadership {
	if addrOf == nil {
		addrOf = func(string) string { return "" }
	}
	return &Leadership{store: shared, addrOf: addrOf, started: make(chan struct{})}
}

// ManagerID returns this manager's own ID.
func (l *Leadership) ManagerID() string { return l.store.Raft.ID() }

// Lead calls lead for each term that this manager is elected for, one after the other, until ctx ends.
func (l *Leadership) Lead(ctx context.Context, lead func(ctx, term context.Context)) {
	for {
		var term context.Context
		elected := func() bool {
			term = l.store.Raft.Term() //nolint:fatcontext // it is replaced, not nested
			return term != nil && term.Err() == nil
		}
		if l.store.Raft.Await(ctx, elected) != nil {
			return
		}
		lead(ctx, term)
	}
}

// WatchForPauses notices when this process has been suspended, until ctx ends. See AwaitPrimary.
func (l *Leadership) WatchForPauses(ctx context.Context) { l.awake.Run(ctx) }

// LogElections logs each election that another manager wins, until ctx ends.
func (l *Leadership) LogElections(ctx context.Context, log logrus.FieldLogger) {
	for last := ""; l.AwaitDeposed(ctx, last) == nil; {
		if last, _ = l.store.Raft.Primary(); last != "" && last != l.store.Raft.ID() {
			log.Infof("New leader elected: %s", l.addrOf(last))
		}
	}
}

// MarkStarted says that this manager has read the engines for the first time. Call it once.
func (l *Leadership) MarkStarted() { close(l.started) }

// Started is closed by MarkStarted.
func (l *Leadership) Started() <-chan struct{} { return l.started }

// MarkCaughtUp lets this manager act as the primary until term ends.
func (l *Leadership) MarkCaughtUp(term context.Context) { l.caughtUp.Store(&term) }

// Term returns the present term if this manager is the primary and has caught up, and otherwise nil.
func (l *Leadership) Term() context.Context {
	if term := l.caughtUp.Load(); term != nil && (*term).Err() == nil {
		return *term
	}
	return nil
}

// Verify fails with [raftlog.ErrNotPrimary] unless a quorum confirms that this manager is still the primary.
func (l *Leadership) Verify(ctx context.Context) error {
	term := l.Term()
	if term == nil {
		return raftlog.ErrNotPrimary
	}
	return l.store.Raft.Verify(ctx, term)
}

// ConfirmAbsence fails unless this manager may answer "not found" from its own view. Only the primary, or
// a manager that is alone, knows all that the cluster has made. Clients act on that answer: `docker rm -f`
// takes it for success, and Compose creates another container.
func (l *Leadership) ConfirmAbsence(ctx context.Context) error {
	if !l.store.Raft.NeedsPeers() {
		return nil
	}
	return l.Verify(ctx)
}

// AwaitReady returns once this manager has read the engines and, if it has just been elected, has caught
// up. Before that it would give out names that are taken, and deny that containers exist.
func (l *Leadership) AwaitReady(ctx context.Context) error {
	select {
	case <-l.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !pace.Until(ctx, pollInterval, func() bool { return l.Term() != nil || l.store.Raft.Term() == nil }) {
		return ctx.Err()
	}
	return nil
}

// AwaitPrimary returns the ID of the primary, and whether that is this manager. It returns no ID once no
// primary has been heard from for timeout. A manager that was suspended has missed both heartbeats and
// events, so for it the timeout counts from when it woke.
func (l *Leadership) AwaitPrimary(ctx context.Context, timeout time.Duration) (id string, self bool) {
	for {
		if l.store.Raft.Leads(ctx, staleHeartbeat) {
			return l.store.Raft.ID(), true
		}
		id, heard := l.store.Raft.Primary()
		if id != "" && id != l.store.Raft.ID() && time.Since(heard) < staleHeartbeat {
			return id, false
		}
		if min(time.Since(heard), time.Since(l.awake.Since())) > timeout || !pace.Pause(ctx, pollInterval) {
			return "", false
		}
	}
}

// AwaitDeposed returns nil once the manager with the given ID is not known to be the primary.
func (l *Leadership) AwaitDeposed(ctx context.Context, id string) error {
	return l.store.Raft.Await(ctx, func() bool {
		primary, _ := l.store.Raft.Primary()
		return primary != id
	})
}

// HasPrimary reports whether this manager is the primary, or has heard from one within an election's time.
func (l *Leadership) HasPrimary() bool {
	id, heard := l.store.Raft.Primary()
	return l.store.Raft.Term() != nil || id != "" && time.Since(heard) < electionTime
}

// CheckJoined fails while this manager has yet to copy the store. It knows none of the nodes then,
// and would answer that their containers do not exist.
func (l *Leadership) CheckJoined() error {
	if l.store.Raft.Copying() {
		return errNotJoined
	}
	return nil
}

// NoQuorum returns the error for a request that needs a primary when there is none.
func (l *Leadership) NoQuorum() error {
	voters := 0
	for _, m := range l.store.Managers.All() {
		if m.Voter {
			voters++
		}
	}
	if voters == 0 {
		return errNotJoined
	}
	return fault.Unavailable("the managers have no quorum: this one cannot reach a primary, and electing one takes "+
		"%d of the %d. Containers keep running, and can be listed, read and, unless reschedulable, stopped. "+
		"Start the other managers or, if they are gone for good, see `shoal recover --help`", voters/2+1, voters)
}

// Manager is the state of one manager at one moment.
type Manager struct {
	store.Manager
	Addr string
	Self bool
}

// Role uses Classic Swarm's words, where it had any.
func (m Manager) Role() string {
	switch {
	case m.Primary:
		return "primary"
	case m.Voter:
		return "replica"
	}
	return "joining"
}

// Managers returns the managers, as far as this one knows.
func (l *Leadership) Managers() (managers []Manager) {
	for _, m := range l.store.Managers.All() {
		managers = append(managers, Manager{Manager: m, Addr: l.addrOf(m.ID), Self: m.ID == l.store.Raft.ID()})
	}
	return managers
}
