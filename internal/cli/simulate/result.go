package simulate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A Result is the outcome of a scenario under one strategy.
type Result struct {
	Strategy        string
	Placed, Refused int
	Refusals        []Refusal // the commonest first

	// The rest is as of the peak: the first moment at which the fleet was at its fullest.
	PeakSeconds float64
	NodesUsed   int
	// Balance is Jain's fairness index of how full the nodes are: 1 if all are equally
	// full, and k/n if k of n are and the others are empty.
	Balance float64
	Nodes   []Usage
}

// A Refusal counts the containers that were refused for one reason.
type Refusal struct {
	Reason     string
	Containers int
}

// Usage is what one node holds.
type Usage struct {
	Name               string
	Containers         int
	Reserved, Capacity node.Resources
	ReservedGPUs, GPUs int
}

// A tally collects the figures for a Result during a replay.
type tally struct {
	nodes    []*node.Node
	placed   int
	refusals map[string]int

	peak         time.Duration
	peakFullness float64
	usage        []Usage
	fullness     []float64
}

func newTally(nodes []*node.Node) *tally {
	usage := make([]Usage, len(nodes))
	t := &tally{nodes: nodes, refusals: map[string]int{}, usage: usage, fullness: make([]float64, len(nodes))}
	t.snapshot()
	return t
}

func (t *tally) refuse(e *scheduler.FitError) { t.refusals[reasonFor(e)]++ }

// admit notes that a container has just been added to one of the nodes.
func (t *tally) admit(now time.Duration) {
	t.placed++
	var used, capacity node.Resources
	for _, n := range t.nodes {
		used, capacity = plus(used, n.Estimated()), plus(capacity, n.Capacity)
	}
	if f := fullness(used, capacity); f > t.peakFullness {
		t.peak, t.peakFullness = now, f
		t.snapshot()
	}
}

func (t *tally) snapshot() {
	for i, n := range t.nodes {
		t.usage[i] = Usage{
			Name: n.Name, Containers: n.Containers(),
			Reserved: n.Reserved(), Capacity: n.Capacity,
			ReservedGPUs: len(n.GPUs) - n.FreeGPUs(), GPUs: len(n.GPUs),
		}
		// By reservations alone, containers without limits would look balanced wherever they went.
		t.fullness[i] = fullness(n.Estimated(), n.Capacity)
	}
}

func (t *tally) result(strategy string) Result {
	r := Result{
		Strategy: strategy, Placed: t.placed, Refusals: []Refusal{},
		PeakSeconds: t.peak.Seconds(), Balance: fairness(t.fullness), Nodes: t.usage,
	}
	for reason, count := range t.refusals {
		r.Refused += count
		r.Refusals = append(r.Refusals, Refusal{reason, count})
	}
	slices.SortFunc(r.Refusals, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(b.Containers, a.Containers), cmp.Compare(a.Reason, b.Reason))
	})
	for _, u := range t.usage {
		if u.Containers > 0 {
			r.NodesUsed++
		}
	}
	return r
}

var pluralVerbs = strings.NewReplacer("lacks ", "lack ", "fails ", "fail ", "has ", "have ")

// reasonFor describes a refusal without its figures, so that similar ones can be counted together. It prefers
// a shortage on the nodes that could have run the job: a GPU job is refused because the GPUs are busy, not
// because most nodes have none.
func reasonFor(e *scheduler.FitError) string {
	isShortage := func(r scheduler.Refusal) bool {
		return r.Filter != "constraint" && !strings.HasSuffix(r.Reason, "no GPU")
	}
	main := e.Refusals[max(slices.IndexFunc(e.Refusals, isShortage), 0)]
	reason, _, _ := strings.Cut(main.Reason, " (want ")
	return "nodes " + pluralVerbs.Replace(reason)
}

func fairness(values []float64) float64 {
	var sum, squares float64
	for _, v := range values {
		sum, squares = sum+v, squares+v*v
	}
	if squares == 0 {
		return 1
	}
	return sum * sum / (float64(len(values)) * squares)
}

// fullness is the mean of the shares of CPU and memory.
func fullness(used, capacity node.Resources) float64 {
	return (share(used.NanoCPUs, capacity.NanoCPUs) + share(used.Memory, capacity.Memory)) / 2
}

func share(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }

func plus(a, b node.Resources) node.Resources {
	return node.Resources{NanoCPUs: a.NanoCPUs + b.NanoCPUs, Memory: a.Memory + b.Memory}
}
