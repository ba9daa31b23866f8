package placement

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// loadPace bounds what measuring costs a manager, as each reading is a TLS handshake.
	loadPace = 10 * time.Millisecond
	// refreshPace is the same for the readings that only placing wants, which go on all the time.
	refreshPace = 50 * time.Millisecond
	// loadTimeout keeps a hung agent from holding up the others' readings.
	loadTimeout = 2 * time.Second
	// loadWait is how long a client waits for a round of readings.
	loadWait = time.Second
)

// LoadMeter asks the agents how busy their hosts are, and tells the ledger. All who want to know
// at one time share a round of readings.
type LoadMeter struct {
	agents  *agent.Client
	engines *view.Roster
	ledger  *ledger.Ledger
	wanted  chan struct{} // capacity 1

	mu    sync.Mutex
	done  chan struct{} // closed when the next round, or the one under way, ends
	began time.Time     // of the last round
}

// NewLoadMeter returns a meter that measures nothing until it is run. Agents may be nil.
func NewLoadMeter(agents *agent.Client, engines *view.Roster, l *ledger.Ledger) *LoadMeter {
	return &LoadMeter{agents: agents, engines: engines, ledger: l, wanted: make(chan struct{}, 1)}
}

// Measure waits for new readings. In a large cluster it returns before all have come, and the rest follow.
func (m *LoadMeter) Measure(ctx context.Context) {
	select {
	case <-m.ask():
	case <-time.After(loadWait):
	case <-ctx.Done():
	}
}

// Refresh asks for new readings if they are due, which in a larger cluster is less often. It does not wait.
// Call it at intervals.
func (m *LoadMeter) Refresh(context.Context) {
	m.mu.Lock()
	age := time.Since(m.began)
	m.mu.Unlock()
	if age >= time.Duration(len(m.engines.All()))*refreshPace {
		m.ask()
	}
}

// ask returns a channel that closes when there are new readings.
func (m *LoadMeter) ask() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done == nil {
		m.done, m.began = make(chan struct{}), time.Now()
		m.wanted <- struct{}{}
	}
	return m.done
}

// Run takes the readings that are asked for, until ctx ends.
func (m *LoadMeter) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wanted:
		}
		if m.agents != nil {
			m.readAll(ctx)
		}
		m.mu.Lock()
		close(m.done)
		m.done = nil
		m.mu.Unlock()
	}
}

func (m *LoadMeter) readAll(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(loadPace), 1)
	_ = fanout.Each(m.engines.Healthy(), view.Concurrency, func(e *view.Engine) error {
		if err := pace.Wait(ctx); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		status := e.Status()
		load, err := m.agents.Load(ctx, e.ID, status.Addr)
		if err == nil { // After a failure the last reading stands.
			m.ledger.SetLoad(e.ID, node.Reading{CPU: load.CPU, Memory: load.Memory}, hostOf(status))
		}
		return err
	})
}
