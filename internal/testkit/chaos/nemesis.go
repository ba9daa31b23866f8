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

// nemesis deals the blows of a plan.
type nemesis struct {
	*cluster
	record *recorder
	logf   func(format string, args ...any)

	// parts has a *sync.Mutex for each part that has been hit. A part suffers one fault at a time.
	parts sync.Map
}

// A target is a part of the cluster, with the way to hurt it and to mend it.
type target struct {
	host, peer, part string
	hurt, mend       func(context.Context) error
}

// run returns once every blow has fallen and has been mended.
func (n *nemesis) run(ctx context.Context, blows []blow) error {
	g, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for _, b := range blows {
		g.Go(func() error {
			if !pace.Pause(ctx, b.at-time.Since(began)) {
				return ctx.Err()
			}
			return n.deal(ctx, b, began.Add(b.at+b.lasts))
		})
	}
	return g.Wait()
}

func (n *nemesis) deal(ctx context.Context, b blow, until time.Time) error {
	t := n.aim(ctx, b)
	defer n.occupy(t)()
	if time.Now().After(until) { // another fault had the part all along
		return nil
	}
	f := Fault{Kind: b.kind, Host: t.host, Peer: t.peer, Began: n.record.now()}
	err := t.hurt(ctx)
	if f.Struck = n.record.now(); err == nil {
		pace.Pause(ctx, time.Until(until))
		err = t.mend(ctx)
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

func (n *nemesis) aim(ctx context.Context, b blow) target {
	node := n.nodes[b.node]
	switch b.kind {
	case KillAgent:
		return target{host: node.Name, part: "agent", hurt: node.agent.kill, mend: node.agent.start}
	case PauseAgent:
		return target{host: node.Name, part: "agent", hurt: node.agent.pause, mend: node.agent.resume}
	case KillEngine:
		return target{host: node.Name, part: "engine", hurt: infallible(node.engine.Crash), mend: node.engine.Boot}
	case PauseEngine:
		return target{host: node.Name, part: "engine", hurt: node.engine.PauseEngine, mend: node.engine.ResumeEngine}
	case CutNode:
		return cable(node.Host)
	}
	i := n.primary(ctx) + b.manager
	m := n.managers[i%managerCount]
	switch b.kind {
	case KillManager:
		return target{host: m.Name, part: "manager", hurt: m.kill, mend: m.start}
	case PauseManager:
		return target{host: m.Name, part: "manager", hurt: m.pause, mend: m.resume}
	case SeverManagers:
		return link(m.Host, n.managers[(i+1)%managerCount].Host)
	case SeverNode:
		return link(m.Host, node.Host)
	}
	return cable(m.Host)
}

func cable(h *lab.Host) target { return target{host: h.Name, part: "cable", hurt: h.Cut, mend: h.Heal} }

func link(a, b *lab.Host) target {
	return target{
		host: a.Name, peer: b.Name, part: "link",
		hurt: func(ctx context.Context) error { return a.Sever(ctx, b.Machine) },
		mend: func(ctx context.Context) error { return a.Rejoin(ctx, b.Machine) },
	}
}

func infallible(do func()) func(context.Context) error {
	return func(context.Context) error {
		do()
		return nil
	}
}

// primary returns the place of a manager that says it is the primary, or else the first.
func (n *nemesis) primary(ctx context.Context) int {
	ctx, found := context.WithTimeout(ctx, 500*time.Millisecond) // a paused one never says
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
