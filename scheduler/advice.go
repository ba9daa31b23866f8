package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/internal/kube"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// advice holds the answers of the extenders in one attempt. Its maps are keyed by node name.
type advice struct {
	// advisers are the extenders that handle this container and have not failed.
	advisers []*adviser
	pod      *kube.Pod
	// unasked are the nodes for the next Consult.
	unasked []kube.Node
	// objections has an entry for each node that was asked about: why it was refused, or "" if it passed.
	objections map[string]string
	warnings   []string
}

// An adviser is an extender's part in one attempt.
type adviser struct {
	*extender
	scores map[string]float64 // from 0 to 100
	// failedToScore keeps a dead extender from costing its timeout in each consultation.
	failedToScore bool
}

func (a *advice) given() bool { return len(a.objections) > 0 }

// applyAdvice narrows the fitting nodes to those that the extenders have passed. It reports whether
// the extenders must be consulted first. As long as one node that they passed still fits, nodes that have begun
// to fit since are not worth another call.
func (r *round) applyAdvice() (mustConsult bool) {
	a := &r.advice
	if a.pod == nil && len(r.scheduler.extenders) > 0 {
		a.begin(r.asked, r.scheduler.extenders)
	}
	r.rules = append(r.rules, a.rules()...)
	if len(a.advisers) == 0 && !a.given() {
		return false
	}

	var unasked []*node.Node
	passed := 0
	for i, n := range r.fitting {
		switch objection, asked := a.objections[n.Name]; {
		case objection != "":
			r.noteRefused(n)
		case !asked && len(a.advisers) > 0:
			unasked = append(unasked, n)
		default:
			r.fitting[passed], r.places[passed] = n, r.places[i]
			passed++
		}
	}
	r.fitting, r.places = slices.Delete(r.fitting, passed, len(r.fitting)), r.places[:passed]
	if passed > 0 || len(unasked) == 0 {
		return false
	}
	inFull := slices.ContainsFunc(a.advisers, func(e *adviser) bool { return !e.NodeCacheCapable })
	a.unasked = kube.NodesOf(unasked, inFull)
	return true
}

func (a *advice) begin(req *node.Request, extenders []*extender) {
	a.pod, a.objections = kube.PodOf(req), map[string]string{}
	for _, e := range extenders {
		if e.handles(a.pod) {
			a.advisers = append(a.advisers, &adviser{extender: e, scores: map[string]float64{}})
		}
	}
}

// rules returns a rule for each distinct objection, so that a refusal can quote it. An extender may give
// a different reason for each node, so all but the commonest objections share one rule.
func (a *advice) rules() (rules []rule) {
	if !a.given() {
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
		rules = append(rules, rule{filter.Rule{Met: met, Explain: explain}, ExtenderFilter})
	}
	first := func(refused []*node.Node) string { return a.objections[refused[0].Name] }
	for _, objection := range distinct[:min(len(distinct), keptVerdicts)] {
		add(func(o string) bool { return o == objection }, first)
	}
	if len(distinct) > keptVerdicts {
		add(func(o string) bool { return o != "" }, func(refused []*node.Node) string {
			if len(refused) == 1 {
				return first(refused)
			}
			return "failed an extender for other reasons"
		})
	}
	return rules
}

func (a *advice) columns() (columns []column) {
	for _, e := range a.advisers {
		if len(e.scores) > 0 {
			score := func(n *node.Node) float64 { return e.scores[n.Name] }
			columns = append(columns, column{name: e.name, weight: e.Weight, score: score})
		}
	}
	return columns
}
