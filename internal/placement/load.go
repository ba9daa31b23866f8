package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const (
	// loadPace bounds what measuring costs a manager: each reading is a TLS handshake.
	loadPace = 10 * time.Millisecond
	// loadTimeout keeps a hung agent from holding up the others' readings.
	loadTimeout = 2 * time.Second
	// loadPatience is how long a client waits for a round of readings.
	loadPatience = time.Second
	// loadLife is how long a reading is shown. A round of 10,000 nodes takes less.
	loadLife = 2 * time.Minute
)

// loadRounds lets all who want readings share one round of them.
type loadRounds struct {
	wanted chan struct{} // capacity 1

	mu   sync.Mutex
	done chan struct{} // closed when the next round, or the one under way, ends
}

// ask returns a channel that closes when there are new readings.
func (r *loadRounds) ask() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done == nil {
		r.done = make(chan struct{})
		r.wanted <- struct{}{}
	}
	return r.done
}

func (r *loadRounds) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.done)
	r.done = nil
}

// MeasureLoad has the agents say how busy their hosts are. In a large cluster it returns
// before all have, and the rest follow.
func (c *Cluster) MeasureLoad(ctx context.Context) {
	select {
	case <-c.loadRounds.ask():
	case <-time.After(loadPatience):
	case <-ctx.Done():
	}
}

// measureForScheduler keeps the readings fresh if a priority wants to know.
func (c *Cluster) measureForScheduler(context.Context) {
	name := strategy.MeasuredLoad().Name
	if slices.ContainsFunc(c.Scheduler().Priorities(), func(p scheduler.WeightedPriority) bool { return p.Name == name }) {
		c.loadRounds.ask()
	}
}

func (c *Cluster) takeReadings(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.loadRounds.wanted:
		}
		if c.config.Agents != nil {
			c.readLoads(ctx)
		}
		c.loadRounds.finish()
	}
}

func (c *Cluster) readLoads(ctx context.Context) {
	pace := time.NewTicker(loadPace)
	defer pace.Stop()
	_ = fanout.Each(c.engines.Healthy(), roster.Concurrency, func(e *engine.Engine) error {
		select {
		case <-pace.C:
		case <-ctx.Done():
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		status := e.Status()
		if reading, err := c.config.Agents.Load(ctx, e.ID, status.Addr); err == nil { // else the last reading stands
			c.ledger.setLoad(e, node.Resources{
				NanoCPUs: int64(reading.CPU * float64(status.CPUs) * nanoCPUsPerCPU),
				Memory:   int64(reading.Memory * float64(status.Memory)),
			})
		}
		return nil
	})
}

func (l *ledger) setLoad(e *engine.Engine, used node.Resources) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[e.ID]; a != nil {
		a.edit().SetLoad(used)
		a.used, a.usedAt = used, time.Now()
	}
}

// load returns a node's last reading, unless that is too old to show.
func (l *ledger) load(nodeID string) (used node.Resources, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[nodeID]; a != nil {
		return a.used, time.Since(a.usedAt) < loadLife
	}
	return used, false
}
