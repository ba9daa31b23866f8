package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A moveFault strikes while the moves are held, lets them go on, and is healed.
type moveFault struct {
	prepare func(*testing.T, *rig.Cluster)
	strike  func(*cutRig)
}

// whileAway lets the moves run into the loss of a node, and waits until their clients have an answer.
func (r *cutRig) whileAway(node int) {
	r.t.Helper()
	r.releaseMoves()
	r.AwaitState(r.Engines[node].Name(), rig.Unhealthy)
	for _, b := range r.bundles {
		b.answer()
	}
}

func (r *cutRig) signal(m *rig.Member, signal syscall.Signal) {
	rig.Check(r.t, m.Release.Signal(signal))
	r.t.Cleanup(func() { _ = m.Release.Signal(syscall.SIGCONT) }) // in case the test fails while it is paused
}

func (r *cutRig) kill(m *rig.Member) {
	r.signal(m, syscall.SIGKILL)
	m.Wait()
}

// withOwnAgent gives a node's agent a process of its own.
func withOwnAgent(node int) func(*testing.T, *rig.Cluster) {
	return func(t *testing.T, c *rig.Cluster) {
		c.Agents[node].Stop()
		c.AwaitState(c.Engines[node].Name(), rig.Unhealthy)
		c.Agents[node].Release = rig.OwnProcess(t)
		c.Agents[node].Start()
		c.AwaitHealthy(2)
	}
}

func agentKilled(node int) moveFault {
	return moveFault{withOwnAgent(node), func(r *cutRig) {
		r.kill(&r.Agents[node].Member)
		r.whileAway(node)
		r.Agents[node].Start()
	}}
}

func engineRestarted(node int) moveFault {
	return moveFault{strike: func(r *cutRig) {
		e := r.Engines[node]
		e.StopListening()
		r.whileAway(node)
		e.Restart()
		if e == r.source { // The first step has not touched the restart policy, so that one is back as it would be anyway.
			rig.Check(r.t, e.Exit(r.bundles[0].ran, 3))
		}
		e.Listen()
	}}
}

// engineFrozen has the engine carry out the held calls when it wakes, though their callers have given up.
func engineFrozen(node int) moveFault {
	return moveFault{strike: func(r *cutRig) {
		r.late = true
		r.Engines[node].Hang()
		r.whileAway(node)
		r.Engines[node].Resume()
	}}
}

// hostCut pauses the agent, so that all of the node's connections fall silent.
func hostCut(node int) moveFault {
	return moveFault{withOwnAgent(node), func(r *cutRig) {
		r.signal(&r.Agents[node].Member, syscall.SIGSTOP)
		r.whileAway(node)
		r.signal(&r.Agents[node].Member, syscall.SIGCONT)
	}}
}

// withPausablePrimary makes the cluster's first manager the primary of three, in a process of its own.
func withPausablePrimary(t *testing.T, c *rig.Cluster) {
	c.AddManagers(2)
	primary := inOwnProcess(t, c, rig.Primary)
	c.Manager, c.Others[0] = primary, c.Manager
}

// depose pauses the primary until another has been elected, which takes its place in the rig.
func (r *cutRig) depose() (wake func()) {
	deposed := r.Manager
	r.signal(&deposed.Member, syscall.SIGSTOP)
	await.Equal(r.t, "a new primary", true, func() bool {
		for i, m := range r.Others {
			if m.Status("Role") == rig.Primary {
				r.Manager, r.Others[i] = m, deposed
			}
		}
		return r.Manager != deposed
	})
	return func() { r.signal(&deposed.Member, syscall.SIGCONT) }
}

var moveFaults = map[string]moveFault{
	"manager killed": {
		prepare: func(t *testing.T, c *rig.Cluster) {
			c.Release = rig.OwnProcess(t)
			restartWith(c, 2)
		},
		strike: func(r *cutRig) {
			r.kill(&r.Member)
			r.releaseMoves()
			r.Start()
		},
	},
	"primary deposed": {prepare: withPausablePrimary, strike: func(r *cutRig) {
		wake := r.depose()
		r.releaseMoves()
		wake()
	}},
	"source's agent killed": agentKilled(0), "target's agent killed": agentKilled(1),
	"source restarted": engineRestarted(0), "target restarted": engineRestarted(1),
	"source frozen": engineFrozen(0), "target frozen": engineFrozen(1),
	"source cut off": hostCut(0), "target cut off": hostCut(1),
	"target full": {strike: func(r *cutRig) {
		r.full.Store(true)
		r.releaseMoves()
		for _, b := range r.bundles {
			if said := b.answer().Body; !strings.Contains(said, "Moved") && !strings.Contains(said, "no space left") {
				r.t.Errorf("after %q, the answer does not name the cause: %s", b.step.name, said)
			}
		}
		r.full.Store(false)
	}},
	"client gone": {strike: func(r *cutRig) {
		for _, b := range r.bundles {
			b.hangUp()
			b.answer()
		}
		r.releaseMoves()
	}},
}

// One cluster serves for all the steps of a fault: it has a bundle for each, and holds them all at once.
func TestMoveIsCutAtEachStep(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, fault := range moveFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewGossipCluster(t, 2)
			if fault.prepare != nil {
				fault.prepare(t, c)
			}
			r := newCutRig(t, c, moveSteps...)
			began := r.quietMoment()
			stopWatching := r.watch(append(c.Others, c.Manager)[0].Client)
			r.holdMoves()
			fault.strike(r)
			r.AwaitHealthy(2)
			r.awaitCleared()

			moves, others := r.announced(began)
			if name == "source restarted" {
				others = slices.DeleteFunc(others, func(event string) bool { return strings.Contains(event, r.bundles[0].ran) })
			}
			equal(t, "events besides those of moves", strings.Join(others, "\n"), "")
			undone := slices.DeleteFunc(slices.Clone(r.bundles), func(b *cutBundle) bool {
				return b.checkOutcome(moves) == "n2"
			})
			for _, b := range undone {
				r.source.Direct().Inspect(b.ran).Has("HostConfig.RestartPolicy.Name", "always")
				b.move("n2")
			}
			for _, b := range undone {
				b.awaitOnlyOn("n2")
				b.isWhole("n2")
			}
			stopWatching()
		})
	}
}

// quietMoment returns a time after all the events so far.
func (r *cutRig) quietMoment() time.Time {
	for _, e := range []*rig.Engine{r.source, r.target} {
		e.Direct().Call("POST /images/%s/tag?repo=marker", simengine.Busybox).Is(201)
	}
	since := time.Now().Add(-time.Minute)
	await.Equal(r.t, "the last events", 2, func() int { return len(r.History(since, "type=image", "event=tag")) })
	return time.Now()
}

// checkOutcome returns the node on which a cut move has left a bundle.
func (b *cutBundle) checkOutcome(announced map[string]int) string {
	t := b.r.t
	t.Helper()
	node, toldMoved := b.r.NodeOf(b.ran), strings.Contains(b.answer().Body, `"Moved `)
	if (b.step.committed || toldMoved) && node != "n2" {
		t.Errorf("after %q, the bundle is on %s, and the client was told: %s", b.step.name, node, b.answer().Body)
	}
	for _, name := range b.things() {
		if n := announced[name]; n > 1 || n == 1 && node != "n2" {
			t.Errorf("after %q, %s is on %s, and %d events say that it has moved", b.step.name, name, node, n)
		}
	}
	b.awaitOnlyOn(node)
	b.isWhole(node)
	return node
}
