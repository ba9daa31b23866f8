package simulate

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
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
  NODE  CPU                        MEMORY                     CONTAINERS
  n-1   █████···············  25%  █████···············  25%  1
  n-2   █████···············  25%  █████···············  25%  1
  n-3   █████···············  25%  █████···············  25%  1
  n-4   █████···············  25%  █████···············  25%  1

binpack
  NODE  CPU                        MEMORY                     CONTAINERS
  n-1   ████████████████████ 100%  ████████████████████ 100%  4
  n-2   ████████████████████ 100%  ████████████████████ 100%  1
  n-3   ····················   0%  ····················   0%  0
  n-4   ····················   0%  ····················   0%  0

STRATEGY  NODES USED  BALANCE  STRANDED CPU  STRANDED MEMORY  PLACED  REFUSED  COMMONEST REASON
spread    4/4         1.00     0.0%          0.0%             4       1        nodes lack memory (1)
binpack   2/4         0.50     0.0%          0.0%             5       0        -
`)
}

func TestReportOfAFleetWithGPUs(t *testing.T) {
	s := scenario(t, "name,cpus,memory,gpus\nplain,4,8g\ngpu,4,8g,4", "name,cpus,memory,gpus,count\ntrain,3,2g,1,2")
	// No job fits either node any more: 5 of 8 CPUs and 14 of 16 GiB are stranded.
	equal(t, "output", Report([]Result{run(t, s, "spread")}), `spread
  NODE   CPU                        MEMORY                     GPUS  CONTAINERS
  plain  ····················   0%  ····················   0%  -     0
  gpu    ███████████████·····  75%  █████···············  25%  1/4   1

STRATEGY  NODES USED  BALANCE  IDLE GPUS  STRANDED CPU  STRANDED MEMORY  PLACED  REFUSED  COMMONEST REASON
spread    1/2         0.50     3/4        62.5%         87.5%            1       1        nodes lack CPU (1)
`)
}

func TestStranded(t *testing.T) {
	const header = "name,cpus,memory,gpus,constraints,arrival,duration\n"
	for name, c := range map[string]struct {
		jobs string
		want node.Resources
	}{
		"another still fits":           {"a,1,1g", resources(0, 0)},
		"CPU beside no memory":         {"a,1,8g", resources(3, 0)},
		"memory beside no CPU":         {"a,4,1g", resources(0, 7<<30)},
		"too little for any job":       {"a,3,5g", resources(1, 3<<30)},
		"beside no free GPU":           {"a,1,1g,all", resources(3, 7<<30)},
		"on a node that is ruled out":  {"a,1,1g,,zone==mars", resources(4, 8<<30)},
		"a job of the other resource":  {"a,3,5g\nb,,1g", resources(1, 0)},
		"a job that reserves nothing":  {"a,3,5g\nb", resources(1, 3<<30)},
		"nothing reserves memory":      {"a,3", resources(1, 0)},
		"a job from after the peak":    {"a,3,5g,,,0,1m\nb,1,1g,,,2m", resources(0, 0)},
		"as of the peak, not the end":  {"a,3,5g,,,0,1m\nb,2,1g,,,2m", resources(1, 3<<30)},
		"jobs differ only in GPUs":     {"a,1,1g,2\nb,1,1g", resources(0, 0)},
		"jobs differ only in the zone": {"a,1,1g,,zone==mars\nb,1,1g,,zone==eu", resources(0, 0)},
	} {
		s := scenario(t, "name,cpus,memory,gpus,labels\nn,4,8g,1,zone=eu", header+c.jobs)
		equal(t, name, run(t, s, "spread").Stranded, c.want)
	}
}

func TestAGPUMovesThePeak(t *testing.T) {
	// The shares add up to 1/2 + 1/2 + 0 at first, and to 1/4 + 1/4 + 3/4 later.
	r := run(t, scenario(t, "name,cpus,memory,gpus\nn,4,8g,4", `name,cpus,memory,gpus,arrival,duration
build,2,4g,,0,1m
train,1,2g,3,1m,1m
late,1,1g,1,5m`), "spread")
	equal(t, "peak", r.PeakSeconds, 60)
	equal(t, "idle and reserved GPUs", []int{r.IdleGPUs, r.Nodes[0].ReservedGPUs}, []int{1, 3})
}

func TestNodesAreAsIfTheRunHadStoppedAtThePeak(t *testing.T) {
	s := Scenario{Fleet: MixedFleet(), Workload: SeededWorkload(1, 600, MixedFleet())}
	for i := range s.Workload {
		s.Workload[i].Arrival, s.Workload[i].Duration = time.Duration(i)*time.Second, time.Duration(1+i*37%200)*time.Second
	}
	for _, name := range strategy.Names() {
		whole, cut := run(t, s, name), s
		cut.Workload = s.Workload[:int(whole.PeakSeconds)+1]
		if len(cut.Workload) == len(s.Workload) {
			t.Fatalf("under %s nothing comes after the peak", name)
		}
		equal(t, name, whole.Nodes, run(t, cut, name).Nodes)
	}
}

func TestARefusalHoldsOnlyUntilANodeChanges(t *testing.T) {
	r := run(t, scenario(t, "name,cpus,memory\nn,4,8g", `name,cpus,memory,count,arrival,duration
first,3,1g,1,0,1m
waits,2,2g,2
hog,,7g,1,0,1m
waits,2,2g,1
waits,2,2g,1,1m`), "spread")
	equal(t, "refusals", r.Refusals, []Refusal{{"nodes lack CPU", 2}, {"nodes lack memory", 1}})
	equal(t, "placed", r.Placed, 3)
}

func TestSchedulerObservesEveryJobButDecidesNoRefusalTwice(t *testing.T) {
	// The jobs reserve no CPU or memory, or else working out what is stranded would call the filter too.
	s := scenario(t, "name,cpus,memory,gpus,count\nn,4,8g,1,4", "name,gpus,count\nwhole,1,100")
	observed, decided := 0, 0
	s.Scheduler.Priorities = []scheduler.WeightedPriority{{Weight: 1, Priority: strategy.Priority{
		Name: "spy", Observe: func(*node.Request) { observed++ },
		Prepare: func(*node.Request, strategy.Field) strategy.Scorer { return nil },
	}}}
	s.Scheduler.CustomFilters = []filter.Filter{{Name: "spy", Rules: func(*node.Request) []filter.Rule {
		decided++
		return nil
	}}}
	equal(t, "refused", run(t, s, "spread").Refused, 96)
	equal(t, "observed and decided", []int{observed, decided}, []int{100, 5})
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
		Extenders:  []extender.Config{{URLPrefix: "no scheduler would take this"}},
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
