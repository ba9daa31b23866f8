package simulate

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const fourNodes = "name,cpus,memory,count\nn,4,8g,4"

func scenario(t *testing.T, fleet, workload string) Scenario {
	t.Helper()
	return Scenario{Fleet: mustRead(t, ReadFleet, fleet), Workload: mustRead(t, ReadWorkload, workload)}
}

func run(t *testing.T, s Scenario, strategyName string) Result {
	t.Helper()
	r, err := s.Run(t.Context(), strategyName)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func holdings(r Result) (containers []int) {
	for _, u := range r.Nodes {
		containers = append(containers, u.Containers)
	}
	return containers
}

func weighted(name string, weight float64) scheduler.WeightedPriority {
	return scheduler.WeightedPriority{Priority: strategy.Priority{Name: name}, Weight: weight}
}

func TestSpreadLeavesNoRoomThatBinpackDoes(t *testing.T) {
	s := scenario(t, fourNodes, "name,cpus,memory,count\nsmall,1,2g,4\nwhole,4,8g,1")
	// Binpack's balance: (1+1)² / (4 × (1²+1²)) = 0.5.
	equal(t, "output", Report([]Result{run(t, s, "spread"), run(t, s, "binpack")}), `spread
  NODE  CPU                        MEMORY                     GPUS  CONTAINERS
  n-1   █████···············  25%  █████···············  25%  -     1
  n-2   █████···············  25%  █████···············  25%  -     1
  n-3   █████···············  25%  █████···············  25%  -     1
  n-4   █████···············  25%  █████···············  25%  -     1

binpack
  NODE  CPU                        MEMORY                     GPUS  CONTAINERS
  n-1   ████████████████████ 100%  ████████████████████ 100%  -     4
  n-2   ████████████████████ 100%  ████████████████████ 100%  -     1
  n-3   ····················   0%  ····················   0%  -     0
  n-4   ····················   0%  ····················   0%  -     0

STRATEGY  NODES USED  BALANCE  PLACED  REFUSED  COMMONEST REASON
spread    4/4         1.00     4       1        nodes lack memory (1)
binpack   2/4         0.50     5       0        -
`)
}

func TestContainersEndAndFiguresAreOfThePeak(t *testing.T) {
	r := run(t, scenario(t, "name,cpus,memory\nn,4,8g", `name,cpus,count,arrival,duration
late,1,1,1h
first,1,3,0,10m
too-soon,4,1,9m59s
just-in-time,2,2,10m,5m`), "spread")
	equal(t, "placed and refused", []int{r.Placed, r.Refused}, []int{6, 1})
	equal(t, "peak", r.PeakSeconds, 600)
	equal(t, "containers at the peak", holdings(r), []int{2})
}

func TestRefusalsAreCountedByWhatWasShort(t *testing.T) {
	r := run(t, scenario(t, "name,cpus,memory,gpus,count\nplain,4,8g,0,3\ngpu,4,8g,2", `name,cpus,gpus,constraints,count
train,,1,,5
lost,,,zone==mars
huge,5,,node==gpu
huger,6`), "spread")
	equal(t, "refusals", r.Refusals, []Refusal{
		{"nodes lack free GPUs", 3}, {"nodes lack CPU", 2}, {"nodes fail constraint zone==mars", 1},
	})
	equal(t, "GPUs reserved", r.Nodes[3].ReservedGPUs, 2)
}

func TestBalanceCountsContainersWithoutLimits(t *testing.T) {
	s := scenario(t, fourNodes, "name,count\nidle,8")
	for name, want := range map[string]float64{"spread": 1, "binpack": 0.25} {
		if got := run(t, s, name).Balance; math.Abs(got-want) > 1e-9 {
			t.Errorf("%s has balance %v, want %v", name, got, want)
		}
	}
}

func TestOvercommit(t *testing.T) {
	s := scenario(t, "name,cpus,memory\nn,4,8g", "name,memory,count\na,1g,20")
	s.Overcommit = 0.5
	equal(t, "placed", run(t, s, "spread").Placed, 12)
}

func TestSeedDecidesEverything(t *testing.T) {
	fleet := MixedFleet()
	seeded := func(workloadSeed, seed uint64) Result {
		return run(t, Scenario{Fleet: fleet, Workload: SeededWorkload(workloadSeed, 60, fleet), Seed: seed}, "random")
	}
	equal(t, "a second run", seeded(1, 1), seeded(1, 1))
	if cmp.Equal(seeded(1, 1), seeded(1, 2)) || cmp.Equal(seeded(1, 1), seeded(2, 1)) {
		t.Error("another seed gave the same result")
	}
}

func TestSeededWorkloadWantsNoGPUOfAFleetWithoutOne(t *testing.T) {
	for _, job := range SeededWorkload(1, 200, mustRead(t, ReadFleet, fourNodes)) {
		if job.GPUs.Any() {
			t.Fatalf("%s wants a GPU", job.Name)
		}
	}
}

func TestPrioritiesCountAndExtendersDoNot(t *testing.T) {
	s := scenario(t, fourNodes, "name,cpus,memory,count\na,1,2g,4")
	s.Scheduler = scheduler.Config{
		Priorities: []scheduler.WeightedPriority{weighted("strategy", 0), weighted("most-requested", 0.001)},
		Extenders:  []scheduler.Extender{{URLPrefix: "no scheduler would take this"}},
	}
	for _, name := range strategy.Names() {
		equal(t, name, holdings(run(t, s, name)), []int{4, 0, 0, 0})
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scenario(t, fourNodes, "name\na").Run(ctx, "spread"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
