package placement

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const (
	// maxPlannedMoves keeps a plan short enough for a person to read, and to be still right at its end.
	maxPlannedMoves = 100
	// healthTimeout is how long a moved container has to pass its health check.
	healthTimeout = 2 * time.Minute
	healthPoll    = 100 * time.Millisecond
)

// PlanRebalance returns the moves after which the scheduler would leave the running tasks where they are.
// Each task is considered once, those of the fullest node first, and moves only to a node that ranks
// higher than its own.
func (t Tasks) PlanRebalance(ctx context.Context) ([]report.Move, error) {
	rescheduler := t.p.config.Rescheduler()
	if rescheduler == nil {
		return nil, raftlog.ErrNotPrimary
	}
	planner := t.p.chooser
	planner.ledger = planner.ledger.Clone()
	unplanned, counts := map[*view.Engine][]store.Task{}, map[*view.Engine]int{}
	for _, e := range t.p.config.Engines.All() {
		tasks := slices.DeleteFunc(t.p.config.Store.Tasks.OnNode(e.ID), func(task store.Task) bool {
			return !task.Running || e.Mirror.Container(task.ContainerID) == nil
		})
		slices.SortFunc(tasks, func(a, b store.Task) int { return strings.Compare(a.Name, b.Name) })
		counts[e] = planner.ledger.Usage(e.ID).Active
		if len(tasks) > 0 && !e.Status().Cordoned {
			unplanned[e] = tasks
		}
	}

	moves := []report.Move{}
	for len(unplanned) > 0 && len(moves) < maxPlannedMoves && ctx.Err() == nil {
		from := slices.MaxFunc(slices.Collect(maps.Keys(unplanned)), func(a, b *view.Engine) int {
			return cmp.Or(counts[a]-counts[b], strings.Compare(b.Name(), a.Name()))
		})
		task := unplanned[from][0]
		if unplanned[from] = unplanned[from][1:]; len(unplanned[from]) == 0 {
			delete(unplanned, from)
		}
		if !rescheduler.Movable(task) {
			continue
		}
		if better, found := t.betterNode(ctx, &planner, task, from); found {
			moved := better.Decision.Container
			moved.ID = task.ContainerID
			planner.ledger.RemoveContainer(from.ID, task.ContainerID)
			planner.ledger.SetContainer(better.engine.ID, ledger.Container{Reservation: &moved})
			counts[from]--
			counts[better.engine]++
			moves = append(moves,
				report.Move{Container: task.Name, SwarmID: task.SwarmID, From: from.Name(), To: better.engine.Name()})
		}
	}
	return moves, ctx.Err()
}

// betterNode takes the first three steps of a task's replacement, on the planner's copy of the ledger.
// That copy has no readings, since no planned move would change them. So only those nodes are considered that also
// rank higher in the real ledger, which has.
func (t Tasks) betterNode(ctx context.Context, planner *chooser, task store.Task, from *view.Engine) (choice, bool) {
	options, state := t.optionsToReplace(ctx, task), &retryState{}
	options.dryRun = true
	req, err := t.p.reader.read([]byte(task.Request), options, state)
	if err != nil {
		return choice{}, false
	}
	needs, err := t.p.finder.find(ctx, req, t.p.Scheduler(), state)
	if err != nil {
		return choice{}, false
	}
	if cmp.Or(needs.Strategy, needs.Scheduler.Strategy()) == "random" {
		needs.Strategy = "spread" // This is what random placement comes to in the long run.
	}
	today, err := t.p.chooser.choose(ctx, needs, dryRun)
	if err != nil {
		return choice{}, false
	}
	better := betterThan(from.Name(), today.Decision)
	if len(better) == 0 {
		return choice{}, false
	}
	needs.Requirements = append(needs.Requirements, node.Requirement{
		Unmet: "ranked lower today", Met: func(n *node.Node) bool { return n.ID == from.ID || better[n.Name] },
	})
	best, err := planner.choose(ctx, needs, dryRun)
	if err != nil || !req.image.RunsOn(best.engine) || best.Request.AllowFailing {
		return choice{}, false
	}
	return best, len(betterThan(from.Name(), best.Decision)) > 0
}

// betterThan returns the names of the nodes that a dry run puts before a container's own, if the winner is worth
// a move. A tighter fit is not: it strands no fewer GPUs. Any node is better than one that refuses its own container,
// as it may when it is overbooked, or has a container that came later.
func betterThan(own string, d *scheduler.Decision) map[string]bool {
	at := slices.IndexFunc(d.Verdicts, func(v scheduler.Verdict) bool { return v.Node == own })
	if at < 0 || at < d.Fitting && (d.Verdicts[at].LostOn == "" || d.Verdicts[at].LostOn == strategy.GPUFit) {
		return nil
	}
	better := map[string]bool{}
	for _, v := range d.Verdicts[:min(at, d.Fitting)] {
		better[v.Node] = true
	}
	return better
}

// Move carries out one move of a plan. It returns once the replacement runs, and has passed its health check
// if it has one.
func (t Tasks) Move(ctx context.Context, move report.Move) error {
	rescheduler, target := t.p.config.Rescheduler(), t.p.config.Engines.Named(move.To)
	task, _ := t.p.config.Store.Tasks.Get(move.SwarmID)
	switch from := t.p.config.Engines.ByID(task.NodeID); {
	case rescheduler == nil:
		return raftlog.ErrNotPrimary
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
	return awaitHealthy(ctx, moved)
}

func awaitHealthy(ctx context.Context, moved *view.Container) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	for {
		switch now := moved.Engine.Mirror.Container(moved.ID); {
		case now == nil || !now.State.Running():
			return fault.Unavailable("container %s was moved to node %s, and has stopped there", moved.Name, moved.Engine.Name())
		case now.State.Health == "" || now.State.Health == container.Healthy:
			return nil
		case now.State.Health == container.Unhealthy || !pace.Pause(ctx, healthPoll):
			return fault.Unavailable("container %s was moved to node %s, and is not healthy there",
				moved.Name, moved.Engine.Name())
		}
	}
}
