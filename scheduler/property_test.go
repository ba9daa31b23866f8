package scheduler

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func TestDecisionsMatchTheReference(t *testing.T) {
	var placed, refused int
	decidedBy := map[strategy.Tier]int{}
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(seed, 1, 8)
			reference := plainScheduler{config: w.config(), nodes: w.plain}
			s := newScheduler(t, reference.config)
			for step := range 60 {
				req := w.request(step)
				want, standings := reference.schedule(req)
				d := w.schedule(t, s, req)
				if got := slices.Index(w.nodes, d.Node); got != want || d.Fitting != len(standings) {
					t.Fatalf("%+v: chose node %d by %+v, want %d by %v", req, got, d.Verdicts, want, standings)
				}
				checkVerdicts(t, d, standings)
				if want < 0 {
					refused++
				} else if placed++; d.Fitting > 1 {
					decidedBy[d.Verdicts[1].LostOn]++
				}
				w.drift()
			}
		})
	}
	if refused < placed/10 || placed < refused {
		t.Errorf("%d were placed and %d refused, which tests too little of one", placed, refused)
	}
	for _, tier := range strategy.Tiers() {
		if decidedBy[tier] < 20 {
			t.Errorf("the tier %q decided only %d times, which tests too little of it", tier, decidedBy[tier])
		}
	}
}

func checkVerdicts(t *testing.T, d *Decision, standings map[string]standing) {
	t.Helper()
	for _, v := range d.Verdicts {
		own, fits := standings[v.Node]
		if fits != (v.Refusal == "") || math.Abs(own["weighted sum"]-v.Total) > 1e-6 ||
			fits && string(v.LostOn) != own.firstDifference(standings[d.Node.Name]) {
			t.Fatalf("the verdict is %+v, want the standings %v", v, standings)
		}
	}
}

// The reference cannot foretell dice or samples, but the promises must hold for them too.
func TestPromisesHoldWithoutAReference(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(seed, 2, 8)
			if seed%2 == 0 {
				w = newWorld(seed, 150, 250)
			}
			s := newScheduler(t, Config{
				PercentageOfNodesToScore: w.IntN(50), Priorities: []WeightedPriority{{strategy.Random(seed), 50}},
			})
			for step := range 200 {
				w.schedule(t, s, w.request(step))
				w.drift()
			}
		})
	}
}

// schedule places req if it can, and checks what every decision promises.
func (w *world) schedule(t *testing.T, s *Scheduler, req *plainRequest) *Decision {
	t.Helper()
	d, err := w.decide(s, req.parsed(t))
	if fit, ok := errors.AsType[*FitError](err); ok {
		w.checkRefusal(t, req, fit)
		return d
	} else if err != nil {
		t.Fatal(err)
	}

	i := slices.Index(w.nodes, d.Node)
	n := w.plain[i]
	for _, e := range req.expressions {
		if !e.soft && !n.meets(e) {
			t.Fatalf("%s breaks %+v", n.name, e)
		}
	}
	if n.health == 0 || portTaken(req.Ports, n.running()) {
		t.Fatalf("%s is down, or has one of the ports %v in use", n.name, req.Ports)
	}
	w.add(i, d.Container)
	if used := n.sum(reservation); used.NanoCPUs > n.capacity.NanoCPUs || used.Memory > n.capacity.Memory {
		t.Fatalf("%s has %+v reserved of %+v", n.name, used, n.capacity)
	}
	n.checkGrant(t, req.GPUs, d.Container.GPUs)
	return d
}

func (w *world) checkRefusal(t *testing.T, req *plainRequest, fit *FitError) {
	t.Helper()
	listed := map[string]int{}
	for _, r := range fit.Refusals {
		for _, name := range r.Nodes {
			listed[name]++
		}
	}
	for _, n := range w.plain {
		if n.fits(req) || listed[n.name] != 1 {
			t.Fatalf("%+v: %s is refused %d times, and fits is %t: %v", req, n.name, listed[n.name], n.fits(req), fit)
		}
	}
}

func (n *plainNode) checkGrant(t *testing.T, want, got node.GPUs) {
	t.Helper()
	due, granted := want.Count, 0
	for _, gpu := range n.gpus {
		wanted, given := want.All || isNamed(gpu, want.IDs), isNamed(gpu, got.IDs)
		if n.holders(gpu) > 1 || wanted && !given {
			t.Fatalf("%s granted %+v for %+v, and %s has %d holders", n.name, got, want, gpu.UUID, n.holders(gpu))
		}
		if wanted {
			due++
		}
		if given {
			granted++
		}
	}
	if granted != due || len(got.IDs) != due || got.All || got.Count > 0 {
		t.Fatalf("%s granted %+v for %+v, want %d devices by name", n.name, got, want, due)
	}
}
