// Package nodemonitor decides when a node is lost, so that its containers may be made elsewhere.
//
// That is when its host answers nobody for about five seconds, or when its host answers and
// its agent or engine has not for a longer grace. Either way the primary must be sure that
// the fault is not its own. Gossip is too slow for this, and cannot tell the two apart.
package nodemonitor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
)

const (
	// A watched engine is pinged this often, and less often beyond 100 of them.
	minPingInterval = 500 * time.Millisecond
	pingSpacing     = 5 * time.Millisecond
	pingPatience    = 500 * time.Millisecond

	// ownProbes take three seconds. With a fifth of round trips lost, all fail once in 10¹⁰.
	ownProbes = 15
)

var errSilent = errors.New("its host does not answer")

// Config is what a monitor needs.
type Config struct {
	Engines *roster.Roster
	Store   *store.Store
	Agents  *agent.Client // nil in a cluster without agents
	// Grace is how long a node whose host answers may be unhealthy.
	Grace time.Duration
	// Lost is called when a node is found to be lost. It must not block.
	Lost func()
}

// Monitor watches some nodes, for one term of the primary. It is safe for concurrent use.
type Monitor struct {
	Config
	goroutines sync.WaitGroup

	mu      sync.Mutex
	watches map[string]*watch // by node ID
	// isolated is when this manager last doubted that it could see the cluster.
	isolated time.Time
}

type watch struct {
	stop context.CancelFunc
	// outage tells which spell of ill health the verdict is about.
	outage  time.Time
	verdict Verdict
}

// Verdict is what is thought of a node that is not healthy.
type Verdict struct {
	Lost bool
	// HostAnswers is set for a node that is lost although its host is still there.
	HostAnswers bool
	// Reason says why it is lost, or why not yet.
	Reason string
}

// New returns a monitor that watches no node yet.
func New(config Config) *Monitor { return &Monitor{Config: config, watches: map[string]*watch{}} }

// Watch sets the nodes to be watched while ctx lasts.
func (v *Monitor) Watch(ctx context.Context, nodeIDs map[string]bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, w := range v.watches {
		if !nodeIDs[id] {
			w.stop()
			delete(v.watches, id)
		}
	}
	for id := range nodeIDs {
		if v.watches[id] == nil {
			ctx, stop := context.WithCancel(ctx)
			w := &watch{stop: stop}
			v.watches[id] = w
			v.goroutines.Go(func() { v.keep(ctx, id, w) })
		}
	}
}

// Wait returns once the watching has stopped.
func (v *Monitor) Wait() { v.goroutines.Wait() }

// Verdict judges a watched node.
func (v *Monitor) Verdict(nodeID string) Verdict {
	if v.Store.Removed(nodeID) {
		return Verdict{Lost: true, Reason: "it was removed"}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if w := v.watches[nodeID]; w != nil && w.verdict.Reason != "" && w.outage.Equal(outageOf(v.Engines.ByID(nodeID))) {
		return w.verdict
	}
	return Verdict{Reason: "it is being checked"}
}

func outageOf(e *engine.Engine) time.Time {
	if e == nil {
		return time.Time{}
	}
	return e.Status().Since
}

func (v *Monitor) keep(ctx context.Context, nodeID string, w *watch) {
	graceBegan := time.Now()
	for ctx.Err() == nil {
		e := v.Engines.ByID(nodeID) // nil if it was taken off a list
		well := e != nil && e.Healthy() && pings(ctx, e, pingPatience)
		silent := e != nil && !well && v.isSilent(ctx, e)
		if silent && e.Healthy() {
			e.GiveUp(errSilent)
		}
		outage := outageOf(e)
		if silent || e != nil && e.Healthy() { // a host that has just come back may be booting
			graceBegan = time.Now()
		}
		if e == nil || !e.Healthy() {
			v.pronounce(w, outage, v.judge(ctx, outage, silent, time.Since(graceBegan)))
		}
		select {
		case <-ctx.Done():
		case <-time.After(v.pingInterval()):
		}
	}
}

func (v *Monitor) judge(ctx context.Context, outage time.Time, silent bool, unwellFor time.Duration) Verdict {
	if !silent && unwellFor < v.Grace {
		return Verdict{Reason: fmt.Sprintf("its host is not silent, so it has %s to recover", v.Grace)}
	}
	if doubt := v.doubt(ctx, outage); doubt != "" {
		return Verdict{Reason: doubt}
	}
	if silent {
		return Verdict{Lost: true, Reason: errSilent.Error()}
	}
	return Verdict{Lost: true, HostAnswers: true, Reason: fmt.Sprintf("it has been unhealthy for over %s", v.Grace)}
}

func (v *Monitor) pronounce(w *watch, outage time.Time, verdict Verdict) {
	v.mu.Lock()
	known := w.verdict.Lost && w.outage.Equal(outage)
	w.outage, w.verdict = outage, verdict
	v.mu.Unlock()
	if verdict.Lost && !known {
		v.Lost()
	}
}

func (v *Monitor) pingInterval() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	return max(minPingInterval, time.Duration(len(v.watches))*pingSpacing)
}

func pings(ctx context.Context, e *engine.Engine, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := e.Fetch(ctx, engine.Call{Path: "/_ping"})
	return err == nil
}

// isSilent reports whether e's host answers neither this manager nor a few other nodes.
func (v *Monitor) isSilent(ctx context.Context, e *engine.Engine) bool {
	return !agent.HostAnswers(ctx, e.Status().Addr, ownProbes) && !v.hasWitness(ctx, e) && ctx.Err() == nil
}
