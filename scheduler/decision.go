package scheduler

import (
	"cmp"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// keptVerdicts is how many fitting nodes a decision reports on, and how many refused ones.
const keptVerdicts = 5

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
	Scores  []Score
	Total   float64 // the sum of each score's Value times its Weight
}

// A Score is one priority's or extender's opinion of a node.
type Score struct {
	Priority string
	Value    float64 // from 0 to 100
	Weight   float64
}

func (r *round) decision() *Decision {
	d := &Decision{
		Container: r.asked.Container,
		Examined:  r.examined, Fitting: len(r.fitting),
		Warnings: slices.Clone(r.advice.warnings), Trace: slices.Clone(r.trace),
	}
	if len(r.fitting) > 0 {
		d.Node = r.fitting[r.winner]
		if r.req.GPUs.Any() {
			d.Container.GPUs = d.Node.Grant(r.req.GPUs)
		}
		for _, i := range r.rank() {
			d.Verdicts = append(d.Verdicts, r.verdictOn(i))
		}
	}
	for _, n := range r.refused {
		if i := firstUnmet(r.rules, n); i >= 0 {
			d.Verdicts = append(d.Verdicts, Verdict{Node: n.Name, Refusal: r.rules[i].Explain([]*node.Node{n})})
		}
	}
	return d
}

// rank returns the indexes of the winner and the next best, without sorting the rest.
func (r *round) rank() []int {
	limit := keptVerdicts - 1
	if r.DryRun {
		limit = len(r.fitting)
	}
	higherFirst := func(a, b int) int { return cmp.Or(cmp.Compare(r.totals[b], r.totals[a]), cmp.Compare(a, b)) }
	next := make([]int, 0, limit+1)
	for i, total := range r.totals {
		if i != r.winner && (len(next) < limit || total > r.totals[next[limit-1]]) {
			at, _ := slices.BinarySearchFunc(next, i, higherFirst)
			next = slices.Insert(next, at, i)
			next = next[:min(len(next), limit)]
		}
	}
	return slices.Insert(next, 0, r.winner)
}

func (r *round) verdictOn(i int) Verdict {
	scores := make([]Score, len(r.columns))
	for j, c := range r.columns {
		scores[j] = Score{Priority: c.name, Value: r.scores[j*len(r.fitting)+i], Weight: c.weight}
	}
	return Verdict{Node: r.fitting[i].Name, Scores: scores, Total: r.totals[i]}
}
