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

// A Scenario is the nodes, the workload and the settings on which the strategies are compared.
type Scenario struct {
	Fleet      []Machine
	Workload   []Job
	Overcommit float64
	Scheduler  scheduler.Config // its strategy and extenders play no part
	Seed       uint64           // for the random strategy
}

// Run replays the workload under one strategy. It gives the same result every time.
func (s Scenario) Run(ctx context.Context, strategyName string) (Result, error) {
	config := s.Scheduler
	config.Strategy, config.Extenders = strategyName, nil
	config.CustomStrategies = []strategy.Priority{strategy.Random(s.Seed)}
	placer, err := scheduler.New(config)
	if err != nil {
		return Result{}, err
	}
	r := replay{scheduler: placer, running: btree.NewG(8, instance.endsBefore), refusals: map[string]int{}}
	r.Strategy = placer.Strategy()
	for _, m := range s.Fleet {
		r.nodes = append(r.nodes, m.node(s.Overcommit))
	}
	r.snapshot()
	byArrival := func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) }
	for i, job := range slices.SortedStableFunc(slices.Values(s.Workload), byArrival) {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		r.advanceTo(job.Arrival)
		if err := r.place(ctx, i, job); err != nil {
			return Result{}, err
		}
	}
	return r.result(), nil
}

// A replay is the state of one run.
type replay struct {
	Result       // so far
	scheduler    *scheduler.Scheduler
	nodes        []*node.Node
	running      *btree.BTreeG[instance] // only those that end
	refusals     map[string]int          // by reason
	peakFullness float64
}

// An instance is a running container that will end.
type instance struct {
	end       time.Duration
	index     int // in the order of arrival; tells apart containers that end together
	node      *node.Node
	container node.Container
}

func (c instance) endsBefore(other instance) bool {
	return cmp.Or(cmp.Compare(c.end, other.end), cmp.Compare(c.index, other.index)) < 0
}

// advanceTo removes the containers that have ended by now, as --rm would.
func (r *replay) advanceTo(now time.Duration) {
	for next, ok := r.running.Min(); ok && next.end <= now; next, ok = r.running.Min() {
		next.node.Remove(&next.container)
		r.running.DeleteMin()
	}
}

func (r *replay) place(ctx context.Context, index int, job Job) error {
	container := node.Container{Name: job.Name, Group: job.Name, Resources: job.Resources, GPUs: job.GPUs}
	decision, err := r.scheduler.Schedule(ctx, &node.Request{Container: container, Constraints: job.Constraints}, r.nodes)
	if refusal, refused := errors.AsType[*scheduler.FitError](err); refused {
		r.refusals[reasonFor(refusal)]++
		return nil
	} else if err != nil {
		return err
	}
	decision.Node.Add(&decision.Container)
	if job.Duration > 0 {
		r.running.ReplaceOrInsert(instance{job.Arrival + job.Duration, index, decision.Node, decision.Container})
	}
	r.Placed++
	r.notePeak(job.Arrival)
	return nil
}
