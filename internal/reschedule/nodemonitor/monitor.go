// Package nodemonitor decides when a node is lost, so that its containers may be replaced on other nodes.
//
// A node is lost when its host has answered nobody for about five seconds. If its host answers but its agent or engine
// does not, it is lost after a longer grace period. In both cases the primary must be sure that it is not itself the
// one that is cut off. Gossip does not serve for this: it is too slow, and cannot tell the two cases apart.
package nodemonitor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// A watched engine is pinged every minPingInterval. With more than 100 of them the interval grows, so that the
	// monitor sends one ping every pingSpacing on average.
	minPingInterval = 500 * time.Millisecond
	pingSpacing     = 5 * time.Millisecond
	pingTimeout     = 500 * time.Millisecond

	// directProbes take three seconds. If a fifth of all round trips are lost, all of them fail once in 10¹⁰ times.
	directProbes = 15
	// indirectProbers is how many other nodes are asked to probe a host that does not answer this manager.
	indirectProbers = 3
	indirectTimeout = (agent.QuickProbes + 2) * agent.ProbeInterval

	// isolationSample is how many healthy nodes are probed, to find out whether this manager is cut off.
	isolationSample = 32
	// sameOutage is how much earlier than another a node may have failed, and still count as part of the same outage.
	sameOutage = 30 * time.Second
)

// Config is what a monitor needs.
type Config struct {
	Engines *view.Roster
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
	// isolated is when this manager last found that it might be cut off from the cluster.
	isolated time.Time
}

type watch struct {
	stop context.CancelFunc
	// outage is the start of the outage that the verdict is about. The verdict does not apply to a later one.
	outage  time.Time
	verdict Verdict
}

// Verdict is what the monitor has concluded about a node that is not healthy.
type Verdict struct {
	Lost bool
	// HostAnswers is set for a node that is lost although its host is still there.
	HostAnswers bool
	// Reason says why the node is not lost yet.
	Reason string
}

// New returns a monitor that watches no node yet.
func New(config Config) *Monitor { return &Monitor{Config: config, watches: map[string]*watch{}} }

// Watch replaces the set of watched nodes. A node that is new to the set is watched until ctx ends, at the latest.
func (m *Monitor) Watch(ctx context.Context, nodeIDs map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, w := range m.watches {
		if !nodeIDs[id] {
			w.stop()
			delete(m.watches, id)
		}
	}
	for id := range nodeIDs {
		if m.watches[id] == nil {
			ctx, stop := context.WithCancel(ctx)
			w := &watch{stop: stop}
			m.watches[id] = w
			m.goroutines.Go(func() { m.watchNode(ctx, id, w) })
		}
	}
}

// Wait returns once the watching has stopped.
func (m *Monitor) Wait() { m.goroutines.Wait() }

// Verdict returns the present verdict on a watched node. It does no I/O.
func (m *Monitor) Verdict(nodeID string) Verdict {
	if m.Store.Nodes.Removed(nodeID) {
		return Verdict{Lost: true}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.watches[nodeID]; w != nil && w.verdict != (Verdict{}) && w.outage.Equal(outageOf(m.Engines.ByID(nodeID))) {
		return w.verdict
	}
	return Verdict{Reason: "it is being checked"}
}

func outageOf(e *view.Engine) time.Time {
	if e == nil {
		return time.Time{}
	}
	return e.Status().Since
}

func (m *Monitor) watchNode(ctx context.Context, nodeID string, w *watch) {
	for graceBegan := time.Now(); ctx.Err() == nil; pace.Pause(ctx, m.pingInterval()) {
		e := m.Engines.ByID(nodeID) // It is nil for a node that was taken off a list of engines.
		answers := e != nil && e.Healthy() && answersPing(ctx, e, pingTimeout)
		silent := e != nil && !answers && m.isSilent(ctx, e)
		if silent && e.Healthy() {
			e.Watcher.GiveUp(errors.New("its host does not answer"))
		}
		outage := outageOf(e)
		if silent || e != nil && e.Healthy() { // A host that comes back from silence may be booting, and needs time.
			graceBegan = time.Now()
		}
		if e == nil || !e.Healthy() {
			m.setVerdict(w, outage, m.judge(ctx, outage, silent, time.Since(graceBegan)))
		}
	}
}

func (m *Monitor) pingInterval() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return max(minPingInterval, time.Duration(len(m.watches))*pingSpacing)
}

func answersPing(ctx context.Context, e *view.Engine, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := e.Fetch(ctx, engine.Call{Path: "/_ping"})
	return err == nil
}

// isSilent reports whether e's host answers neither this manager nor a few other nodes.
func (m *Monitor) isSilent(ctx context.Context, e *view.Engine) bool {
	return !agent.HostAnswers(ctx, e.Status().Addr, directProbes) && !m.answersOtherwise(ctx, e) && ctx.Err() == nil
}

// answersOtherwise reports whether e's host answers another node, or answers on a connection that is already open. If
// only this manager's route to a host is broken, the containers there are still of use.
func (m *Monitor) answersOtherwise(ctx context.Context, e *view.Engine) bool {
	ctx, cancel := context.WithTimeout(ctx, indirectTimeout)
	defer cancel()
	asked := []*view.Engine{e}
	if m.Agents != nil {
		others := slices.DeleteFunc(m.Engines.Healthy(), func(other *view.Engine) bool { return other == e })
		asked = append(asked, sample(others, indirectProbers)...)
	}
	answers, _ := fanout.Map(asked, len(asked), func(prober *view.Engine) (bool, error) {
		if prober == e {
			return answersPing(ctx, e, agent.QuickProbes*agent.ProbeInterval), nil
		}
		answered, _ := m.Agents.Probe(ctx, prober.ID, prober.Status().Addr, e.Status().Addr) // An error counts as a no.
		return answered, nil
	})
	return slices.Contains(answers, true)
}

func (m *Monitor) judge(ctx context.Context, outage time.Time, silent bool, unhealthyFor time.Duration) Verdict {
	if !silent && unhealthyFor < m.Grace {
		return Verdict{Reason: fmt.Sprintf("its host is not silent, so it has %s to recover", m.Grace)}
	}
	isolation := m.isolation(ctx, outage)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case isolation != "":
		m.isolated = time.Now()
		return Verdict{Reason: isolation}
	case time.Since(m.isolated) < m.Grace: // After an isolation, the nodes come back one at a time.
		return Verdict{Reason: fmt.Sprintf("the cluster has only just come back, so it has %s to recover", m.Grace)}
	}
	return Verdict{Lost: true, HostAnswers: !silent}
}

func (m *Monitor) setVerdict(w *watch, outage time.Time, verdict Verdict) {
	m.mu.Lock()
	wasLost := w.verdict.Lost && w.outage.Equal(outage)
	w.outage, w.verdict = outage, verdict
	m.mu.Unlock()
	if verdict.Lost && !wasLost {
		m.Lost()
	}
}

// isolation says why an outage may mean that this manager is the one that is cut off, or returns "".
func (m *Monitor) isolation(ctx context.Context, outage time.Time) string {
	var healthy []*view.Engine
	lost := 0
	for _, e := range m.Engines.All() {
		_, isMember := m.Store.Nodes.Get(e.ID)
		switch status := e.Status(); {
		case status.State == view.Healthy:
			healthy = append(healthy, e)
		case isMember && status.Since.After(outage.Add(-sameOutage)) &&
			m.Store.Nodes.Settings(e.ID).Availability != store.Drained:
			lost++
		}
	}

	// An engine takes a while to turn unhealthy, so some of the healthy ones are probed now.
	probed := sample(healthy, isolationSample)
	answers, _ := fanout.Map(probed, isolationSample, func(e *view.Engine) (bool, error) {
		return agent.HostAnswers(ctx, e.Status().Addr, agent.QuickProbes), nil
	})
	present, hearsOthers := 0, m.Store.Raft.NeedsPeers()
	for i, e := range probed {
		if answers[i] {
			present++
			hearsOthers = hearsOthers || e.ID != m.Store.Raft.ID()
		}
	}
	present = present * len(healthy) / max(len(probed), 1)

	switch total := len(healthy) + lost; {
	case 2*present < total:
		return fmt.Sprintf("%d of %d nodes were lost at once, so the primary may be the one that is cut off "+
			"(if they are gone for good, remove them with docker node rm)", total-present, total)
	case !hearsOthers:
		return "the primary hears no other machine, and may be the one that is cut off"
	}
	return ""
}

// sample returns up to n of the engines, chosen at random. It reorders its argument.
func sample(engines []*view.Engine, n int) []*view.Engine {
	rand.Shuffle(len(engines), func(i, j int) { engines[i], engines[j] = engines[j], engines[i] })
	return engines[:min(n, len(engines))]
}
