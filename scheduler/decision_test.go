package scheduler

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func dryRun(t *testing.T, s *Scheduler, req *node.Request, nodes []*node.Node) *Decision {
	t.Helper()
	d, err := s.Decide(Query{Request: req, Fleet: NewFleet(nodes...), DryRun: true})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func judged(d *Decision) string {
	var names []string
	for _, v := range d.Verdicts {
		names = append(names, v.Node)
	}
	return strings.Join(names, " ")
}

func stepsOf(d *Decision) string {
	var names []string
	for _, step := range d.Trace {
		names = append(names, step.Name)
	}
	return strings.Join(names, ", ")
}

func TestVerdicts(t *testing.T) {
	s := newScheduler(t, Config{Priorities: []WeightedPriority{
		weighted("strategy", 0),
		weighted("least-requested", 2),
		scoring("wild", 3, map[string]float64{"n2": 900, "n3": 800, "n4": -5}),
	}})
	nodes := nodetest.Nodes(4)
	nodes[0].Health, nodes[1].Health = 0, 67
	nodes[1].Add(&node.Container{Resources: node.Resources{NanoCPUs: cpu, Memory: gib}})
	d := decide(t, s, &node.Request{Container: node.Container{Resources: node.Resources{NanoCPUs: cpu, Memory: gib}}},
		nodes)

	scores := func(health, least, wild float64) []Score {
		const sum = strategy.WeightedSum
		return []Score{{"health", strategy.Health, health, 1}, {"least-requested", sum, least, 2}, {"wild", sum, wild, 3}}
	}
	want := []Verdict{
		{Node: "n3", Scores: scores(100, 75, 800), Total: 2550},
		{Node: "n4", Scores: scores(100, 75, -5), Total: 135, LostOn: strategy.WeightedSum},
		{Node: "n2", Scores: scores(67, 50, 900), Total: 2800, LostOn: strategy.Health},
		{Node: "n1", Refusal: "is unhealthy"},
	}
	if diff := cmp.Diff(want, d.Verdicts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got, want := stepsOf(d), "computing predicates, prioritizing, selecting host"; got != want {
		t.Errorf("the steps are %s, want %s", got, want)
	}
}

func TestOnlyADryRunKeepsEveryVerdict(t *testing.T) {
	s := newScheduler(t, Config{Priorities: []WeightedPriority{
		scoring("mine", 1, map[string]float64{"n8": 2, "n9": 1, "n10": 5, "n11": 2, "n12": 7, "n13": 3, "n14": 6}),
	}})
	req, nodes := &node.Request{Constraints: nodetest.Expressions(t, "node!=/^n[1-7]$/")}, nodetest.Nodes(14)
	if got, want := judged(decide(t, s, req, nodes)), "n12 n14 n10 n13 n8 n1 n2 n3 n4 n5"; got != want {
		t.Errorf("a decision tells of %s, want %s", got, want)
	}
	if got, want := judged(dryRun(t, s, req, nodes)), "n12 n14 n10 n13 n8 n11 n9 n1 n2 n3 n4 n5 n6 n7"; got != want {
		t.Errorf("a dry run tells of %s, want %s", got, want)
	}
}

func TestRefusalComesWithVerdicts(t *testing.T) {
	nodes := nodetest.Nodes(2)
	nodes[0].Add(new(using(gib)))
	d, err := newScheduler(t, Config{}).Schedule(t.Context(), &node.Request{Container: using(5 * gib)}, nodes)
	if _, ok := errors.AsType[*FitError](err); !ok || d.Node != nil {
		t.Fatalf("got %+v and %v, want no node and a FitError", d, err)
	}
	want := []Verdict{
		{Node: "n1", Refusal: "lacks memory (want 5 GiB, most free 3 GiB)"},
		{Node: "n2", Refusal: "lacks memory (want 5 GiB, most free 4 GiB)"},
	}
	if diff := cmp.Diff(want, d.Verdicts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDryRunForetellsAndChangesNothing(t *testing.T) {
	for name, config := range map[string]func() Config{
		"turns":   func() Config { return Config{} },
		"samples": func() Config { return Config{PercentageOfNodesToScore: 1} },
		"dice":    func() Config { return Config{Priorities: []WeightedPriority{{strategy.Random(1), 1}}} },
	} {
		t.Run(name, func(t *testing.T) {
			asked, undisturbed := newScheduler(t, config()), newScheduler(t, config())
			req, nodes := &node.Request{}, nodetest.Nodes(250)
			for i := range 5 {
				foretold := dryRun(t, asked, req, nodes).Node.Name
				if got, want := winner(asked, req, nodes), winner(undisturbed, req, nodes); got != want || foretold != want {
					t.Fatalf("decision %d: foretold %s and chose %s, want %s", i, foretold, got, want)
				}
			}
		})
	}
}

func TestDecisionNamesTheGPUs(t *testing.T) {
	s, nodes := newScheduler(t, Config{}), nodetest.Nodes(3)
	nodes[1].GPUs = []node.GPU{{Index: "0", UUID: "GPU-a"}, {Index: "1", UUID: "GPU-b"}}
	req := &node.Request{Container: node.Container{GPUs: node.GPUs{Count: 1}}}
	for _, id := range []string{"GPU-a", "GPU-b"} {
		if got := placeOn(t, s, req, nodes).Container.GPUs; got.Count != 0 || !slices.Equal(got.IDs, []string{id}) {
			t.Errorf("granted %+v, want %s", got, id)
		}
	}
	const want = "0/3 nodes fit: 2 have no GPU, 1 lacks free GPUs (want 1, most free 0)"
	if _, err := s.Schedule(t.Context(), req, nodes); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestDecisionKeepsPortsThatNoFilterChecks(t *testing.T) {
	req := &node.Request{Container: using(0, 80)}
	d := decide(t, newScheduler(t, Config{Filters: []string{}}), req, nodetest.Nodes(1))
	if !slices.Equal(d.Container.Ports, req.Ports) {
		t.Errorf("the container has ports %v, want %v", d.Container.Ports, req.Ports)
	}
}

func TestTrace(t *testing.T) {
	trace := Trace{{stepPredicates, 12400 * time.Nanosecond}, {stepExtenders, 3 * time.Millisecond}}
	if got, want := trace.String(), "computing predicates 12µs, consulting extenders 3ms"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := trace.Total(), 3012400*time.Nanosecond; got != want {
		t.Errorf("the total is %s, want %s", got, want)
	}
}
