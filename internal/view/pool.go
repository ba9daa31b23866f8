package view

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
	"github.com/shoal-cluster/shoal/internal/view/passport"
)

const (
	// A manager reads at most concurrentLoads engines in full at once. An engine that needs longer than loadTurn stops
	// counting, so that it does not hold up the others.
	concurrentLoads = 32
	loadTurn        = 2 * time.Second

	// Each engine adds probeSpacing to the interval between pings, so that their cost does not grow with the cluster.
	minProbeInterval = 2 * time.Second
	probeSpacing     = 50 * time.Millisecond
	// maxRetry bounds how long it takes to notice that an engine is back, in a cluster of any size.
	maxRetry = 30 * time.Second

	// Full listings are spaced in the same way, within these bounds, unless the Policy sets their interval.
	minRelistInterval = 45 * time.Second
	maxRelistInterval = 15 * time.Minute
	relistSpacing     = 300 * time.Millisecond

	// Pings and listings are delayed to a shared beat, which slows as the cluster grows.
	beatPerEngine = 2 * time.Millisecond
	maxBeat       = time.Second
)

// Policy says how engines are watched.
type Policy struct {
	// FailureLimit is the number of failures in a row that makes an engine Unhealthy.
	FailureLimit int
	// RelistMin and RelistMax bound the random pause between full listings. If they
	// are zero, it grows with the number of engines.
	RelistMin, RelistMax time.Duration
	// Electing, if set, reports whether the engines' swarm has no leader. A call that an engine forwards to the swarm
	// would then block that engine.
	Electing func() bool
	// PassportKey, if set, returns the key with which managers sign their containers' passports.
	PassportKey func() string
}

// Pool holds what a cluster's engines share: their connections, and the schedule on which they are read.
type Pool struct {
	policy  Policy
	conns   *keepalive.Pool
	loads   chan struct{} // has a value for each engine that is being read in full
	running atomic.Int64  // the number of engines
	began   time.Time

	revision atomic.Uint64
}

// NewPool returns a pool without engines.
func NewPool(policy Policy) *Pool {
	p := &Pool{policy: policy, loads: make(chan struct{}, concurrentLoads), began: time.Now()}
	openFiles := keepalive.OpenFileLimit()
	p.conns = keepalive.NewPool(func() int { return idleLimit(int(p.running.Load()), openFiles) })
	return p
}

// Revision returns a number that changes with an engine's state, address, versions, traits or availability.
func (p *Pool) Revision() uint64 { return p.revision.Load() }

// idleLimit allows each engine one idle connection beside its event stream, and busy engines more, as long as a
// fifth of the open files is left for the manager's own clients.
func idleLimit(engines, openFiles int) int {
	const forBusy, least = 1024, 64
	return max(min(engines+forBusy, openFiles*4/5-engines), least)
}

func (p *Pool) passportKey() passport.Key {
	if p.policy.PassportKey == nil {
		return ""
	}
	return passport.Key(p.policy.PassportKey())
}

// Close ends the idle and the hijacked connections. No call's context covers those.
func (p *Pool) Close() { p.conns.Close() }

// takeTurn waits until an engine may be read in full.
func (p *Pool) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case p.loads <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done = sync.OnceFunc(func() { <-p.loads })
	time.AfterFunc(loadTurn, done)
	return done, nil
}

// listingWidth returns how many of a listing's n inspects run at once. Each needs a connection of its own, which is
// worth its cost only if there are many inspects, and the manager is not busy with other engines.
func (p *Pool) listingWidth(n int) int {
	const perConnection = 8
	if len(p.loads) > concurrentLoads/2 {
		return 1
	}
	return min(1+n/perConnection, concurrentInspects)
}

func (p *Pool) probeInterval() time.Duration {
	return max(minProbeInterval, time.Duration(p.running.Load())*probeSpacing)
}

func (p *Pool) nextProbe() time.Duration {
	interval := p.probeInterval()
	return p.onBeat(between(interval/2, interval*3/2))
}

// onBeat stretches a pause to end on a beat that all engines share. Waking an idle process
// costs more than a ping does, so it pays to wake for many at once.
func (p *Pool) onBeat(pause time.Duration) time.Duration {
	beat := min(time.Duration(p.running.Load())*beatPerEngine, maxBeat)
	now := time.Since(p.began)
	return (now + pause + beat).Truncate(beat) - now
}

func (p *Pool) relistInterval() time.Duration {
	if p.policy.RelistMax > 0 {
		return between(p.policy.RelistMin, p.policy.RelistMax)
	}
	mean := min(max(minRelistInterval, time.Duration(p.running.Load())*relistSpacing), maxRelistInterval)
	return p.onBeat(between(mean*2/3, mean*4/3))
}

// firstRelist spreads out the listings of engines that were read at about the same time.
func (p *Pool) firstRelist() time.Duration {
	pause := p.relistInterval()
	if p.policy.RelistMax > 0 {
		return pause
	}
	return p.onBeat(between(min(pause, minRelistInterval), pause))
}

func between(low, high time.Duration) time.Duration { return low + rand.N(high-low+1) }
