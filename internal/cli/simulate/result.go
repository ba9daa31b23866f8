package simulate

import (
	"cmp"
	"context"
	"slices"
	"strings"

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
	// IdleGPUs are those that no container holds.
	IdleGPUs int
	// Stranded is the free CPU, and the free memory, of the nodes where no job that reserves it would still fit.
	Stranded node.Resources
	Nodes    []Usage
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

// result describes a replay whose nodes are as they were at the peak.
func (r *replay) result(ctx context.Context, workload []Job) (result Result, err error) {
	result = Result{
		Strategy: r.scheduler.Strategy(), Placed: r.placed, Refusals: []Refusal{},
		PeakSeconds: r.peak.at.Seconds(), Balance: balance(r.fleet.Nodes()),
	}
	for reason, count := range r.refusals {
		result.Refused += count
		result.Refusals = append(result.Refusals, Refusal{reason, count})
	}
	slices.SortFunc(result.Refusals, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(b.Containers, a.Containers), cmp.Compare(a.Reason, b.Reason))
	})
	for _, n := range r.fleet.Nodes() {
		result.Nodes = append(result.Nodes, Usage{
			Name: n.Name, Containers: n.Containers(),
			Reserved: n.Reserved(), Capacity: n.Capacity,
			ReservedGPUs: len(n.GPUs) - n.FreeGPUs(), GPUs: len(n.GPUs),
		})
		result.IdleGPUs += n.FreeGPUs()
		if n.Containers() > 0 {
			result.NodesUsed++
		}
	}
	if result.Stranded.NanoCPUs, err = r.stranded(ctx, workload, cpuOf); err != nil {
		return Result{}, err
	}
	if result.Stranded.Memory, err = r.stranded(ctx, workload, memoryOf); err != nil {
		return Result{}, err
	}
	return result, nil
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

func balance(nodes []*node.Node) float64 {
	var sum, squares float64
	for _, n := range nodes {
		// By reservations alone, containers without limits would look balanced wherever they went.
		f := fullness(n.Estimated(), n.Capacity)
		sum, squares = sum+f, squares+f*f
	}
	if squares == 0 {
		return 1
	}
	return sum * sum / (float64(len(nodes)) * squares)
}

// fullness is the mean of the shares of CPU and memory.
func fullness(used, capacity node.Resources) float64 {
	return (share(used.NanoCPUs, capacity.NanoCPUs) + share(used.Memory, capacity.Memory)) / 2
}

func share[N int | int64](part, whole N) float64 { return float64(part) / float64(max(whole, 1)) }
