package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/internal/kube"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// advice is what the extenders have said in one attempt. Nodes go by their names.
type advice struct {
	// advisers are the extenders that mind the container and have not failed.
	advisers []*adviser
	pod      *kube.Pod
	// unasked are the nodes for the next Consult.
	unasked []kube.Node
	// objections has each node that was asked about: why it will not do, or "" if it will.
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

// applyAdvice narrows the fitting nodes to those that the extenders have passed. It
// reports whether they must be consulted first: while one passed node fits, those that
// have come to fit since are not worth another call.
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
	a.unasked = kube.NodesOf(unasked, slices.ContainsFunc(a.advisers, func(e *adviser) bool { return !e.NodeCacheCapable }))
	return true
}

func (a *advice) begin(req *node.Request, extenders []*extender) {
	a.pod, a.objections = kube.PodOf(req), map[string]string{}
	for _, e := range extenders {
		if e.minds(a.pod) {
			a.advisers = append(a.advisers, &adviser{extender: e, scores: map[string]float64{}})
		}
	}
}

// rules returns a rule for each distinct objection, by which refusals are worded. An
// extender may word each node's differently, so all but the commonest are counted together.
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
			columns = append(columns, column{name: e.name, weight: e.Weight, score: func(n *node.Node) float64 { return e.scores[n.Name] }})
		}
	}
	return columns
}
