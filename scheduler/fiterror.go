package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A FitError says why no node can take a container. It shares no memory that
// can change with the nodes, so it may be read after their lock is released.
type FitError struct {
	// Refusals has each node exactly once, under the first reason found
	// against it. The commonest reason is first.
	Refusals []Refusal
}

// A Refusal is the nodes that were refused for one reason.
type Refusal struct {
	Filter string   // the name of the filter that refused them
	Reason string   // follows their count: "fail constraint zone==eu"
	Nodes  []string // their names
}

// newFitError runs the rules again, so that requests that succeed do not pay for recording reasons.
func newFitError(rules []rule, nodes []*node.Node) *FitError {
	refusedBy := make([][]*node.Node, len(rules))
	for _, n := range nodes {
		if i := firstUnmet(rules, n); i >= 0 {
			refusedBy[i] = append(refusedBy[i], n)
		}
	}

	var refusals []Refusal
	for i, refused := range refusedBy {
		if len(refused) > 0 {
			r := rules[i]
			refusals = append(refusals, Refusal{Filter: r.filterName, Reason: r.explain(refused), Nodes: namesOf(refused)})
		}
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return cmp.Compare(len(b.Nodes), len(a.Nodes)) })
	return &FitError{Refusals: refusals}
}

func namesOf(nodes []*node.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

func (e *FitError) Error() string {
	// Classic Swarm's words, which scripts look for.
	const refused = "no resources available to schedule container: "
	if len(e.Refusals) == 0 {
		return refused + "the cluster has no nodes yet; add one with `shoal join`"
	}

	total := 0
	reasons := make([]string, len(e.Refusals))
	for i, r := range e.Refusals {
		total += len(r.Nodes)
		reasons[i] = fmt.Sprintf("%d %s", len(r.Nodes), r.Reason)
	}
	return fmt.Sprintf("%s0/%d nodes fit: %s", refused, total, strings.Join(reasons, ", "))
}
