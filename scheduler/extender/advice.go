package extender

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/extender/internal/kube"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// Advice is what the extenders say about one container. Only [Advice.Consult] does I/O, and it alone needs no
// nodes, so the nodes' lock can be released for it. The other methods are the scheduler's.
//
// The zero value is ready for use, on one goroutine at a time.
type Advice struct {
	// advisers are the extenders that handle this container and have not failed.
	advisers []*adviser
	pod      *kube.Pod
	// unasked are the nodes for the next Consult.
	unasked []kube.Node
	// objections has, by name, each node that was asked about: why it was refused, or "" if it passed.
	objections map[string]string
	warnings   []string
	spent      time.Duration
}

// An adviser is an extender's part in the advice on one container.
type adviser struct {
	*Extender
	scores map[string]float64 // by the name of the node
	// failedToScore keeps a dead extender from costing its timeout in each consultation.
	failedToScore bool
}

// Begin chooses the extenders that handle req. Only its first call counts.
func (a *Advice) Begin(req *node.Request, extenders []*Extender) {
	if a.pod != nil || len(extenders) == 0 {
		return
	}
	a.pod, a.objections = kube.PodOf(req), map[string]string{}
	for _, e := range extenders {
		if e.handles(a.pod) {
			a.advisers = append(a.advisers, &adviser{Extender: e, scores: map[string]float64{}})
		}
	}
}

// Wanted reports whether a node has to be shown to extenders before it is chosen.
func (a *Advice) Wanted() bool { return len(a.advisers) > 0 }

// Given reports whether they have been asked about any node.
func (a *Advice) Given() bool { return len(a.objections) > 0 }

// Covers reports whether they have been asked about n.
func (a *Advice) Covers(n *node.Node) bool {
	_, asked := a.objections[n.Name]
	return asked
}

// AskAbout copies what the next [Advice.Consult] will send of the nodes.
func (a *Advice) AskAbout(nodes []*node.Node) {
	inFull := slices.ContainsFunc(a.advisers, func(e *adviser) bool { return !e.config.NodeCacheCapable })
	a.unasked = kube.NodesOf(nodes, inFull)
}

// Warnings names the extenders that failed and were left out.
func (a *Advice) Warnings() []string { return slices.Clone(a.warnings) }

// Spent returns how long all consultations have taken.
func (a *Advice) Spent() time.Duration { return a.spent }

// Rules returns a rule for each distinct objection, so that a refusal can quote it. An extender may give
// a different reason for each node, so all but the commonest objections share one rule.
func (a *Advice) Rules() (rules []filter.Rule) {
	const quoted = 5
	if !a.Given() {
		return nil
	}
	counts := map[string]int{}
	for _, objection := range a.objections {
		if objection != "" {
			counts[objection]++
		}
	}
	distinct := slices.SortedFunc(maps.Keys(counts), func(x, y string) int {
		return cmp.Or(cmp.Compare(counts[y], counts[x]), cmp.Compare(x, y))
	})

	add := func(objects func(string) bool, explain func([]*node.Node) string) {
		met := func(n *node.Node) bool { return !objects(a.objections[n.Name]) }
		rules = append(rules, filter.Rule{Met: met, Explain: explain})
	}
	first := func(refused []*node.Node) string { return a.objections[refused[0].Name] }
	for _, objection := range distinct[:min(len(distinct), quoted)] {
		add(func(o string) bool { return o == objection }, first)
	}
	if len(distinct) > quoted {
		add(func(o string) bool { return o != "" }, func(refused []*node.Node) string {
			if len(refused) == 1 {
				return first(refused)
			}
			return "failed an extender for other reasons"
		})
	}
	return rules
}

// A Priority is an extender's scores, and their weight in the weighted sum.
type Priority struct {
	strategy.Priority
	Weight float64
}

// Priorities returns one for each extender that has given scores.
func (a *Advice) Priorities() (priorities []Priority) {
	for _, e := range a.advisers {
		if len(e.scores) == 0 {
			continue
		}
		prepare := func(*node.Request, strategy.Field) strategy.Scorer {
			return func(n *node.Node) float64 { return e.scores[n.Name] }
		}
		p := strategy.Priority{Name: e.name, Tier: strategy.WeightedSum, Prepare: prepare}
		priorities = append(priorities, Priority{p, e.config.Weight})
	}
	return priorities
}
