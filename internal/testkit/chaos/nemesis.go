package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// nemesis injects the faults of a plan, and heals each when its time is up.
type nemesis struct {
	*cluster
	record *recorder
	logf   func(format string, args ...any)

	// parts has a *sync.Mutex for each part that has been hit. Each part has one fault at a time.
	parts sync.Map
}

// A target is a part of the cluster, with the way to inject a fault into it and to heal that.
type target struct {
	host, peer, part string
	inject, heal     func(context.Context) error
}

// run returns once every fault has been injected and healed.
func (n *nemesis) run(ctx context.Context, planned []plannedFault) error {
	g, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for _, b := range planned {
		g.Go(func() error {
			if !pace.Pause(ctx, b.at-time.Since(began)) {
				return ctx.Err()
			}
			return n.carryOut(ctx, b, began.Add(b.at+b.lasts))
		})
	}
	return g.Wait()
}

func (n *nemesis) carryOut(ctx context.Context, b plannedFault, until time.Time) error {
	t := n.targetOf(ctx, b)
	defer n.occupy(t)()
	if time.Now().After(until) { // another fault held the part for the whole time
		return nil
	}
	f := Fault{Kind: b.kind, Host: t.host, Peer: t.peer, Began: n.record.now()}
	err := t.inject(ctx)
	if f.Injected = n.record.now(); err == nil {
		pace.Pause(ctx, time.Until(until))
		err = t.heal(ctx)
	}
	f.Ended = n.record.now()
	n.record.add(func(h *History) { h.Faults = append(h.Faults, f) })
	if err != nil {
		return fmt.Errorf("%v: %w", f, err)
	}
	n.logf("%v", f)
	return nil
}

func (n *nemesis) occupy(t target) (leave func()) {
	stored, _ := n.parts.LoadOrStore([...]string{t.host, t.peer, t.part}, new(sync.Mutex))
	part := stored.(*sync.Mutex)
	part.Lock()
	return part.Unlock
}

func (n *nemesis) targetOf(ctx context.Context, b plannedFault) target {
	node := n.nodes[b.node]
	switch b.kind {
	case KillAgent:
		return target{host: node.Name, part: "agent", inject: node.agent.kill, heal: node.agent.start}
	case PauseAgent:
		return target{host: node.Name, part: "agent", inject: node.agent.pause, heal: node.agent.resume}
	case KillEngine:
		return target{host: node.Name, part: "engine", inject: withoutError(node.engine.Crash), heal: node.engine.Boot}
	case PauseEngine:
		return target{host: node.Name, part: "engine", inject: node.engine.PauseEngine, heal: node.engine.ResumeEngine}
	case CutNode:
		return cable(node.Host)
	}
	i := n.primary(ctx) + b.manager
	m := n.managers[i%managerCount]
	switch b.kind {
	case KillManager:
		return target{host: m.Name, part: "manager", inject: m.kill, heal: m.start}
	case PauseManager:
		return target{host: m.Name, part: "manager", inject: m.pause, heal: m.resume}
	case SeverManagers:
		return link(m.Host, n.managers[(i+1)%managerCount].Host)
	case SeverNode:
		return link(m.Host, node.Host)
	}
	return cable(m.Host)
}

func cable(h *lab.Host) target {
	return target{host: h.Name, part: "cable", inject: h.Cut, heal: h.Heal}
}

func link(a, b *lab.Host) target {
	return target{
		host: a.Name, peer: b.Name, part: "link",
		inject: func(ctx context.Context) error { return a.Sever(ctx, b.Machine) },
		heal:   func(ctx context.Context) error { return a.Rejoin(ctx, b.Machine) },
	}
}

func withoutError(do func()) func(context.Context) error {
	return func(context.Context) error {
		do()
		return nil
	}
}

// primary returns the index of a manager that says it is the primary, or else the first.
func (n *nemesis) primary(ctx context.Context) int {
	ctx, found := context.WithTimeout(ctx, 500*time.Millisecond) // a paused manager never answers
	defer found()
	var asked sync.WaitGroup
	claims := make([]bool, len(n.managers))
	for i, m := range n.managers {
		asked.Go(func() {
			if view, err := m.view(ctx); err == nil && view.Role == "primary" {
				claims[i] = true
				found()
			}
		})
	}
	asked.Wait()
	return max(slices.Index(claims, true), 0)
}
