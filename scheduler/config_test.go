package scheduler

import (
	"crypto/tls"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func weighted(name string, weight float64) WeightedPriority {
	return WeightedPriority{strategy.Priority{Name: name}, weight}
}

// scoring returns a priority that looks a node's score up by its name.
func scoring(name string, weight float64, scores map[string]float64) WeightedPriority {
	p := weighted(name, weight)
	p.Prepare = func(*node.Request, strategy.Field) strategy.Scorer {
		return func(n *node.Node) float64 { return scores[n.Name] }
	}
	return p
}

func inTier(tier strategy.Tier, p WeightedPriority) WeightedPriority {
	p.Tier = tier
	return p
}

func TestPrioritiesAreLaidOverTheDefaults(t *testing.T) {
	const (
		first    = "health=1 memory-pressure=1 soft-expressions=1 preferred-nodes=4 uncontested-ports=2 "
		defaults = first + "topology-spread=1 gpu-packing=1 strategy="
	)
	for want, changes := range map[string][]WeightedPriority{
		defaults + "1":                 nil,
		defaults + "3 measured-load=2": {weighted("measured-load", 2), weighted("strategy", 3)},
		first + "least-requested=1": {
			weighted("strategy", 0), weighted("topology-spread", 0), weighted("gpu-packing", 0), weighted("least-requested", 1),
		},
		strings.TrimPrefix(defaults, "health=1 ") + "1": append(DefaultPriorities()[1:], weighted("health", 0)),
		defaults + "1 mine=5":                           {scoring("mine", 5, nil)},
		defaults + "1 image-locality=7":                 {scoring("image-locality", 7, nil)},
	} {
		var on []string
		for _, p := range newScheduler(t, Config{Priorities: changes}).Priorities() {
			on = append(on, fmt.Sprintf("%s=%.0f", p.Name, p.Weight))
		}
		if got := strings.Join(on, " "); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestConfigErrorsNameTheCause(t *testing.T) {
	priorities := func(p ...WeightedPriority) Config { return Config{Priorities: p} }
	extended := func(change func(*extender.Config)) Config {
		e := extender.Config{URLPrefix: "http://user:secret@127.0.0.1/x?token=secret", FilterVerb: "filter"}
		change(&e)
		return Config{Extenders: []extender.Config{e}}
	}
	for _, tc := range []struct {
		config Config
		want   string
	}{
		{Config{PercentageOfNodesToScore: -1}, "is -1: want 0 to 100"},
		{Config{PercentageOfNodesToScore: 101}, "is 101: want 0 to 100"},
		{Config{CustomFilters: []filter.Filter{{Name: "mine"}}}, `filter "mine" has no Rules`},

		{priorities(weighted("", 1)), "a priority has no name"},
		{priorities(weighted("fastest", 1)), `unknown priority "fastest": choose among health, `},
		{priorities(weighted("binpack", 1)), "binpack is a strategy"},
		{priorities(weighted("strategy", 1), weighted("strategy", 0)), "priority strategy is given twice"},
		{priorities(weighted("strategy", -1)), "has weight -1: want 0 to 1000000"},
		{priorities(weighted("strategy", maxWeight+1)), "want 0 to 1000000"},
		{priorities(weighted("strategy", math.NaN())), "has weight NaN"},
		{priorities(scoring("mine", 0, nil)), "priority mine has no weight"},
		{priorities(WeightedPriority{Priority: strategy.ImageLocality()}), "priority image-locality has no weight"},
		{priorities(scoring("strategy", 1, nil)), "put one of your own in CustomStrategies"},
		{priorities(inTier("first", scoring("mine", 1, nil))), `priority mine has the unknown tier "first"`},

		{Config{Strategy: "mine", Priorities: []WeightedPriority{scoring("mine", 1, nil)}}, "put it in CustomStrategies"},
		{Config{CustomStrategies: []strategy.Priority{{Name: "mine"}}}, "priority mine has no Prepare"},
		{Config{CustomStrategies: []strategy.Priority{strategy.Random(1), strategy.Random(2)}}, "random is given twice"},

		{extended(func(e *extender.Config) { e.URLPrefix = "" }), "URL prefix must be http://"},
		{extended(func(e *extender.Config) { e.URLPrefix = "127.0.0.1:8888" }), "URL prefix must be http://"},
		{extended(func(e *extender.Config) { e.URLPrefix = "ftp://user:secret@127.0.0.1" }), "must be http://"},
		{extended(func(e *extender.Config) { e.FilterVerb = "" }), "extender 127.0.0.1/x has neither"},
		{extended(func(e *extender.Config) { e.Weight = -1 }), "has weight -1"},
		{extended(func(e *extender.Config) { e.HTTPTimeout = -1 }), "negative timeout"},
		{extended(func(e *extender.Config) { e.TLS = &tls.Config{} }), "must start with https"},
	} {
		_, err := New(tc.config)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error with %q and no secret", err, tc.want)
		}
	}
}

func TestWeightsDecide(t *testing.T) {
	for _, tc := range []struct {
		weight float64
		want   string
	}{
		{1, "n1"}, // 90 + 10 against 20 + 50
		{2, "n2"}, // 90 + 20 against 20 + 100
	} {
		s := newScheduler(t, Config{Priorities: []WeightedPriority{
			scoring("a", 1, map[string]float64{"n1": 90, "n2": 20}),
			scoring("b", tc.weight, map[string]float64{"n1": 10, "n2": 50}),
		}})
		if got := winner(s, &node.Request{}, nodetest.Nodes(2)); got != tc.want {
			t.Errorf("weight %v chose %s, want %s", tc.weight, got, tc.want)
		}
	}
}

func TestRequestChoosesItsStrategy(t *testing.T) {
	nodes := nodetest.Nodes(3)
	nodes[1].Add(new(using(gib)))
	nodes[2].Add(new(using(2 * gib)))
	builtIn := newScheduler(t, Config{})
	mine := []strategy.Priority{scoring("mine", 1, map[string]float64{"n2": 1}).Priority}
	custom := newScheduler(t, Config{Strategy: "mine", CustomStrategies: mine})
	onOffer := newScheduler(t, Config{CustomStrategies: mine})

	for _, tc := range []struct {
		s              *Scheduler
		strategy, want string
	}{
		{builtIn, "binpack", "n3"},
		{builtIn, "binpacking", "n3"},
		{builtIn, "", "n1"},
		{custom, "", "n2"},
		{custom, "binpack", "n3"},
		{onOffer, "", "n1"},
		{onOffer, "mine", "n2"},
	} {
		if got := winner(tc.s, &node.Request{Container: using(gib), Strategy: tc.strategy}, nodes); got != tc.want {
			t.Errorf("strategy %q chose %q, want %s", tc.strategy, got, tc.want)
		}
	}
	const want = `unknown strategy "best": choose one of spread, binpack, random`
	if _, err := builtIn.Schedule(t.Context(), &node.Request{Strategy: "best"}, nodes); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestScoreThatIsNoNumberIsAnError(t *testing.T) {
	for _, score := range []float64{math.NaN(), math.Inf(1)} {
		s := newScheduler(t, Config{Priorities: []WeightedPriority{scoring("mine", 1, map[string]float64{"n2": score})}})
		_, err := s.Schedule(t.Context(), &node.Request{}, nodetest.Nodes(2))
		if want := fmt.Sprintf("priority mine gave node n2 the score %v", score); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestIncompleteRuleIsNamedInTheRefusal(t *testing.T) {
	for want, rule := range map[string]filter.Rule{
		"2 failed the filter mine":                                        {Met: func(*node.Node) bool { return false }},
		"2 could not be checked, as a rule of the filter mine has no Met": {},
	} {
		mine := filter.Filter{Name: "mine", Rules: func(*node.Request) []filter.Rule { return []filter.Rule{rule} }}
		s := newScheduler(t, Config{CustomFilters: []filter.Filter{mine}})
		if _, err := s.Schedule(t.Context(), &node.Request{}, nodetest.Nodes(2)); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFilterNeedsNoName(t *testing.T) {
	onlyN2 := filter.Filter{Rules: func(*node.Request) []filter.Rule {
		return []filter.Rule{{Met: func(n *node.Node) bool { return n.Name == "n2" }}}
	}}
	s := newScheduler(t, Config{CustomFilters: []filter.Filter{onlyN2}})
	if got := winner(s, &node.Request{}, nodetest.Nodes(3)); got != "n2" {
		t.Errorf("chose %q, want n2", got)
	}
}
