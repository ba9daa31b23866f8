package scheduler

import (
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A Decision is where a container goes, and why. Apart from Node, it shares no memory
// that can change with the nodes.
type Decision struct {
	// Node is the winner, or nil if no node fits.
	Node *node.Node
	// Container is the request's, with the GPUs that it was given. Add it to Node.
	Container node.Container

	// Verdicts has the winner, then the next best, then nodes that were refused: up to
	// five of each kind, or all in a dry run.
	Verdicts []Verdict
	// Examined counts the nodes that were looked at, and Fitting those that were scored.
	Examined, Fitting int
	// Warnings name the extenders that failed and were left out of the decision.
	Warnings []string
	Trace    Trace
}

// A Verdict is one node's refusal, or its scores.
type Verdict struct {
	Node string // its name
	// Refusal says why the node does not fit, as in "fails constraint zone==eu". It is
	// empty if the node fits.
	Refusal string
	// LostOn is the tier in which the node fell behind the winner. It is empty if it never did.
	LostOn strategy.Tier
	// Scores has those of the weighted sum, and those of other tiers that differ among the nodes that fit.
	// They are in the order of their tiers.
	Scores []Score
	Total  float64 // the weighted sum: Value times Weight, over the scores of that tier
}

// A Score is one priority's or extender's opinion of a node.
type Score struct {
	Priority string
	Tier     strategy.Tier
	Value    float64 // higher is better
	Weight   float64 // within its tier
}

// newDecision takes an empty selection if no node fits.
func newDecision(q Query, c criteria, found findings, selected selection, trace Trace) *Decision {
	d := &Decision{
		Container: q.Request.Container, Verdicts: selected.verdicts,
		Examined: found.examined, Fitting: len(found.fitting), Warnings: c.advice.Warnings(), Trace: trace,
	}
	if d.Fitting > 0 {
		if d.Node = q.Fleet.nodes[selected.host]; c.req.GPUs.Any() {
			d.Container.GPUs = d.Node.Grant(c.req.GPUs)
		}
	}
	for _, n := range found.refused {
		if i := firstUnmet(c.rules, n); i >= 0 {
			d.Verdicts = append(d.Verdicts, Verdict{Node: n.Name, Refusal: c.rules[i].explain([]*node.Node{n})})
		}
	}
	return d
}

// verdicts returns as many as there are leaders. The first is on the host, which may have won a tie from outside them.
func (r *ranking) verdicts(fleet *Fleet, host place, leaders []place) []Verdict {
	verdicts := append(make([]Verdict, 0, len(leaders)), r.verdictOn(fleet, host, host))
	for _, at := range leaders {
		if at != host && len(verdicts) < len(leaders) {
			verdicts = append(verdicts, r.verdictOn(fleet, at, host))
		}
	}
	return verdicts
}

func (r *ranking) verdictOn(fleet *Fleet, at, host place) Verdict {
	v := Verdict{Node: fleet.nodes[at].Name, Scores: make([]Score, 0, len(r.shown))}
	for _, c := range r.shown {
		v.Scores = append(v.Scores, Score{Priority: c.Name, Tier: c.Tier, Value: c.at(at), Weight: c.Weight})
		if c.Tier == strategy.WeightedSum {
			v.Total += c.Weight * c.at(at)
		}
	}
	if i := slices.IndexFunc(r.tiers, func(t tier) bool { return t.total(at) != t.total(host) }); i >= 0 {
		v.LostOn = r.tiers[i][0].Tier
	}
	return v
}
