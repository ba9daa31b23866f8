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
	r := replay{
		scheduler: placer, fleet: scheduler.NewFleet(), running: btree.NewG(8, instance.endsBefore),
		refusals: map[string]int{}, hopeless: map[demand]string{},
	}
	for _, m := range s.Fleet {
		n := m.node(s.Overcommit)
		r.fleet.Add(n)
		r.peak.include(n)
	}
	byArrival := func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) }
	for i, job := range slices.SortedStableFunc(slices.Values(s.Workload), byArrival) {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		r.advanceTo(job.Arrival)
		if err := r.place(i, job); err != nil {
			return Result{}, err
		}
	}
	r.peak.rewind()
	return r.result(ctx, s.Workload)
}

// A replay is the state of one run.
type replay struct {
	scheduler *scheduler.Scheduler
	fleet     *scheduler.Fleet
	running   *btree.BTreeG[instance] // only those that end
	peak      peak
	placed    int
	refusals  map[string]int // by reason
	// hopeless has the reasons for what was refused since a node last changed. The scheduler would go through every
	// node to say the same again, and on a full fleet that is most of the work.
	hopeless map[demand]string
}

// An instance is a running container that will end.
type instance struct {
	placement
	end   time.Duration
	index int // in the order of arrival; tells apart containers that end together
}

func (c instance) endsBefore(other instance) bool {
	return cmp.Or(cmp.Compare(c.end, other.end), cmp.Compare(c.index, other.index)) < 0
}

// advanceTo removes the containers that have ended by now, as --rm would.
func (r *replay) advanceTo(now time.Duration) {
	for next, ok := r.running.Min(); ok && next.end <= now; next, ok = r.running.Min() {
		r.apply(change{placement: next.placement, ended: true}, next.end)
		r.running.DeleteMin()
	}
}

func (r *replay) place(index int, job Job) error {
	req, wanted := job.request(), job.demand()
	defer r.scheduler.Observe(req)
	if reason, known := r.hopeless[wanted]; known {
		r.refusals[reason]++
		return nil
	}
	decision, err := r.scheduler.Decide(scheduler.Query{Request: req, Fleet: r.fleet})
	if refusal, refused := errors.AsType[*scheduler.FitError](err); refused {
		reason := reasonFor(refusal)
		r.hopeless[wanted] = reason
		r.refusals[reason]++
		return nil
	} else if err != nil {
		return err
	}
	placed := placement{decision.Node, new(decision.Container)} // a copy, so that the verdicts can be freed
	r.apply(change{placement: placed}, job.Arrival)
	if job.Duration > 0 {
		r.running.ReplaceOrInsert(instance{placed, job.Arrival + job.Duration, index})
	}
	r.placed++
	return nil
}

func (r *replay) apply(c change, now time.Duration) {
	r.peak.apply(c, now)
	r.fleet.Changed(c.node)
	clear(r.hopeless)
}
