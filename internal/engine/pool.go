package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
)

const (
	// concurrentLoads keeps a starting manager from stampeding its engines. An
	// engine that needs longer than loadTurn stops holding up the others.
	concurrentLoads = 32
	loadTurn        = 2 * time.Second

	// Probes are spaced so that their cost does not grow with the cluster.
	minProbeInterval = 2 * time.Second
	probeSpacing     = 50 * time.Millisecond
	// maxRetry bounds how long an engine that is back goes unnoticed, in a cluster of any size.
	maxRetry = 30 * time.Second

	// So are full listings, unless the policy says when they are due, up to a limit.
	minRelistInterval = 45 * time.Second
	maxRelistInterval = 15 * time.Minute
	relistSpacing     = 300 * time.Millisecond

	// Probes and listings are put off to a shared beat, which slows as the cluster grows.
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
	// Electing, if set, reports whether the engines' swarm is between leaders. A question
	// that an engine passes on to it would then hold that engine up.
	Electing func() bool
}

// Pool holds what a cluster's engines share.
type Pool struct {
	policy    Policy
	conns     *keepalive.Pool
	openFiles int // that the process may have
	loads     chan struct{}
	running   atomic.Int64
	began     time.Time

	open  context.Context // ends at Close
	close context.CancelFunc
}

// NewPool returns a pool without engines.
func NewPool(policy Policy) *Pool {
	p := &Pool{policy: policy, openFiles: keepalive.OpenFileLimit(), loads: make(chan struct{}, concurrentLoads), began: time.Now()}
	p.open, p.close = context.WithCancel(context.Background())
	p.conns = keepalive.NewPool(p.idleLimit)
	return p
}

// New returns a Pending engine, which waits for Run and Found. Its name and
// address are the last known ones, if any.
func (p *Pool) New(id, name, addr string, owner Owner) *Engine {
	e := &Engine{
		ID:          id,
		pool:        p,
		owner:       owner,
		moved:       make(chan struct{}, 1),
		suspect:     make(chan struct{}, 1),
		behind:      make(chan struct{}, 1),
		listed:      make(chan listing, 1),
		untold:      map[string]discrepancy{},
		largeAnswer: make(chan struct{}, 1),
		endSession:  func(error) {},
		containers:  map[string]*Container{},
	}
	e.status.Store(&Status{Info: Info{Name: name}, Addr: addr, State: Pending, UpdatedAt: time.Now(), Since: time.Now()})
	e.images = newCollection(e.listImages, func(was, is []*Image) { e.owner.ImagesChanged(was, is) })
	e.resources = map[Kind]*collection[*Resource]{Volume: e.newResourceCollection(Volume), Network: e.newResourceCollection(Network)}
	return e
}

// Close ends the idle and the hijacked connections, which no context would.
func (p *Pool) Close() {
	p.close()
	p.conns.Close()
}

// takeTurn waits until an engine may be read in full.
func (p *Pool) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case p.loads <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	release := sync.OnceFunc(func() { <-p.loads })
	overdue := time.AfterFunc(loadTurn, release)
	return func() {
		overdue.Stop()
		release()
	}, nil
}

// listingWidth returns how many of a listing's n inspects go side by side. Each takes a
// connection, which pays only if there are many, and the manager is not busy with other engines.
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
