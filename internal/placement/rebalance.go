package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// maxPlannedMoves keeps a plan one that a person can read, and that is still right at its end.
	maxPlannedMoves = 100
	// settlePatience is how long a moved container has to pass its health check.
	settlePatience = 2 * time.Minute
	settlePoll     = 100 * time.Millisecond
)

// PlanRebalance returns the moves after which the scheduler would leave the running,
// reschedulable containers where they are. Each is considered once, those of the fullest
// node first, and moves only to a node that scores higher than its own.
func (c *Cluster) PlanRebalance(ctx context.Context) ([]report.Move, error) {
	rescheduler := c.rescheduler()
	if rescheduler == nil {
		return nil, store.ErrNotPrimary
	}
	model := c.ledger.model()
	waiting := map[*node.Node][]store.Task{}
	for _, n := range model.nodes {
		tasks := slices.DeleteFunc(c.config.Store.TasksOn(n.ID), func(w store.Task) bool { return !w.Running || model.held[w.ContainerID] == nil })
		if slices.SortFunc(tasks, func(a, b store.Task) int { return strings.Compare(a.Name, b.Name) }); len(tasks) > 0 && !n.Cordoned {
			waiting[n] = tasks
		}
	}

	moves := []report.Move{}
	for len(waiting) > 0 && len(moves) < maxPlannedMoves && ctx.Err() == nil {
		from := slices.MaxFunc(slices.Collect(maps.Keys(waiting)), func(a, b *node.Node) int {
			if more := a.Containers() - b.Containers(); more != 0 {
				return more
			}
			return strings.Compare(b.Name, a.Name)
		})
		task := waiting[from][0]
		if waiting[from] = waiting[from][1:]; len(waiting[from]) == 0 {
			delete(waiting, from)
		}
		if !rescheduler.Movable(task) {
			continue
		}
		if to := c.improve(ctx, model, task, from); to != from {
			moves = append(moves, report.Move{Container: task.Name, SwarmID: task.SwarmID, From: from.Name, To: to.Name})
		}
	}
	return moves, ctx.Err()
}

// improve moves a task in the model to the best node for it, and returns that.
func (c *Cluster) improve(ctx context.Context, m *model, task store.Task, from *node.Node) *node.Node {
	from.Remove(m.held[task.ContainerID])
	decision, err := c.decideInModel(ctx, m, task)
	if err == nil && decision.Node != from {
		// A node that refuses its own container may only be overbooked, or hold a container that came later.
		own := slices.IndexFunc(decision.Verdicts, func(v scheduler.Verdict) bool { return v.Node == from.Name })
		if own >= 0 && decision.Verdicts[0].Total > decision.Verdicts[own].Total {
			decision.Node.Add(&decision.Container)
			return decision.Node
		}
	}
	from.Add(m.held[task.ContainerID])
	return from
}

func (c *Cluster) decideInModel(ctx context.Context, m *model, task store.Task) (*scheduler.Decision, error) {
	job, err := c.prepare([]byte(task.Request), c.optionsToReplace(ctx, task), &hindsight{})
	if err != nil {
		return nil, err
	}
	req := c.runnable(*job.request, job.image)
	if req.Strategy == "random" || req.Strategy == "" && job.bid.scheduler.Strategy() == "random" {
		req.Strategy = "spread" // what random comes to in the long run
	}
	if err := c.ties.Look(job.ties, func(located []locality.Located) error { return c.honour(&req, located, false) }); err != nil {
		return nil, err
	}
	job.bid.attempt.DryRun = true
	err = c.decide(ctx, job.bid, func() (err error) {
		job.bid.decision, err = job.bid.attempt.Decide(&req, m.nodes)
		return err
	})
	return job.bid.decision, err
}

// model is a copy of the ledger's nodes to try things out on.
type model struct {
	nodes []*node.Node
	held  map[string]*node.Container // by container ID
}

func (l *ledger) model() *model {
	m := &model{held: map[string]*node.Container{}}
	holdings := map[*node.Node][]*node.Container{}
	l.mu.Lock()
	for _, n := range l.fleet.Nodes() {
		copied := new(n.AtBest())
		copied.Health, copied.Cordoned, copied.Failing = n.Health, n.Cordoned, n.Failing
		m.nodes, holdings[copied] = append(m.nodes, copied), slices.Collect(maps.Values(l.accounts[n.ID].held))
	}
	l.mu.Unlock()

	for n, containers := range holdings {
		for _, held := range containers {
			n.Add(held)
			m.held[held.ID] = held
		}
	}
	slices.SortFunc(m.nodes, func(a, b *node.Node) int { return strings.Compare(a.Name, b.Name) })
	return m
}

// Move carries out one move of a plan, and returns once the replacement runs and has passed
// its health check, if it has one.
func (c *Cluster) Move(ctx context.Context, move report.Move) error {
	rescheduler, target := c.rescheduler(), c.engines.Named(move.To)
	task, _ := c.config.Store.Task(move.SwarmID)
	switch from := c.engines.ByID(task.NodeID); {
	case rescheduler == nil:
		return store.ErrNotPrimary
	case target == nil:
		return fault.NotFound("node %s not found", move.To)
	case from == nil || from.Name() != move.From:
		return fault.Conflict("cannot move container %s: it is no longer on node %s", move.Container, move.From)
	case from == target:
		return fault.Invalid("cannot move container %s: it is on node %s already", move.Container, move.To)
	}
	moved, err := rescheduler.Move(ctx, move.SwarmID, target)
	if err != nil {
		return fmt.Errorf("cannot move container %s: %w", move.Container, err)
	}
	if moved == nil {
		return fault.Unavailable("cannot move container %s: a node changed meanwhile", move.Container)
	}
	return awaitSettled(ctx, moved)
}

func awaitSettled(ctx context.Context, moved *engine.Container) error {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	for {
		switch now := moved.Engine.Container(moved.ID); {
		case now == nil || !now.State.Running():
			return fault.Unavailable("container %s was moved to node %s, and has stopped there", moved.Name, moved.Engine.Name())
		case now.State.Health == "" || now.State.Health == container.Healthy:
			return nil
		case now.State.Health == container.Unhealthy || !pace.Pause(ctx, settlePoll):
			return fault.Unavailable("container %s was moved to node %s, and is not healthy there", moved.Name, moved.Engine.Name())
		}
	}
}
