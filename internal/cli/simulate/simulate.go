// Package simulate replays a workload on imaginary nodes through the real scheduler,
// to show what a strategy would do. It needs no engine and calls no extender.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A Scenario is all that the strategies are compared on.
type Scenario struct {
	Fleet      []Machine
	Workload   []Job
	Overcommit float64
	Scheduler  scheduler.Config // its strategy and extenders play no part
	Seed       uint64           // for the random strategy
}

// Run replays the workload under one strategy. It gives the same result every time.
func (s Scenario) Run(ctx context.Context, strategyName string) (Result, error) {
	placer, err := s.newScheduler(strategyName)
	if err != nil {
		return Result{}, err
	}
	r := replay{scheduler: placer, running: btree.NewG(8, stay.endsBefore)}
	for _, m := range s.Fleet {
		r.nodes = append(r.nodes, m.node(s.Overcommit))
	}
	r.tally = newTally(r.nodes)
	byArrival := func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) }
	for turn, job := range slices.SortedStableFunc(slices.Values(s.Workload), byArrival) {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		r.advanceTo(job.Arrival)
		if err := r.place(ctx, turn, job); err != nil {
			return Result{}, err
		}
	}
	return r.tally.result(placer.Strategy()), nil
}

func (s Scenario) newScheduler(strategyName string) (*scheduler.Scheduler, error) {
	config := s.Scheduler
	config.Strategy, config.Extenders = strategyName, nil
	if random := strategy.Random(s.Seed); strategyName == random.Name {
		config.Priorities = withStrategy(config.Priorities, random)
	}
	return scheduler.New(config)
}

// withStrategy puts main in the strategy's place among the priorities, at the weight that place has.
func withStrategy(priorities []scheduler.WeightedPriority, main strategy.Priority) []scheduler.WeightedPriority {
	isStrategy := func(p scheduler.WeightedPriority) bool { return p.Name == "strategy" }
	known := slices.Concat(priorities, scheduler.DefaultPriorities())
	place := known[slices.IndexFunc(known, isStrategy)]
	place.Prepare = main.Prepare
	return append(slices.DeleteFunc(slices.Clone(priorities), isStrategy), place)
}

// A replay is the state of one run.
type replay struct {
	scheduler *scheduler.Scheduler
	nodes     []*node.Node
	running   *btree.BTreeG[stay] // only those that end
	tally     *tally
}

// A stay is a container's time on its node.
type stay struct {
	end       time.Duration
	turn      int // tells apart those that end together
	node      *node.Node
	container node.Container
}

func (s stay) endsBefore(other stay) bool {
	return cmp.Or(cmp.Compare(s.end, other.end), cmp.Compare(s.turn, other.turn)) < 0
}

// advanceTo removes the containers that have ended by now, as --rm would.
func (r *replay) advanceTo(now time.Duration) {
	for next, ok := r.running.Min(); ok && next.end <= now; next, ok = r.running.Min() {
		next.node.Remove(&next.container)
		r.running.DeleteMin()
	}
}

func (r *replay) place(ctx context.Context, turn int, job Job) error {
	decision, err := r.scheduler.Schedule(ctx, job.request(), r.nodes)
	if refusal, refused := errors.AsType[*scheduler.FitError](err); refused {
		r.tally.refuse(refusal)
		return nil
	} else if err != nil {
		return err
	}
	decision.Node.Add(&decision.Container)
	if job.Duration > 0 {
		r.running.ReplaceOrInsert(stay{job.Arrival + job.Duration, turn, decision.Node, decision.Container})
	}
	r.tally.admit(job.Arrival)
	return nil
}
