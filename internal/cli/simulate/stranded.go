package simulate

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// stranded sums what is free of one resource on the nodes where no job that reserves it would fit. If no job
// reserves it, none is stranded: it is only not wanted.
func (r *replay) stranded(ctx context.Context, workload []Job, amount func(node.Resources) int64) (int64, error) {
	filters, err := filter.Select(r.scheduler.Filters())
	if err != nil {
		return 0, err
	}
	useless, tried := slices.Clone(r.fleet.Nodes()), map[demand]bool{}
	for _, job := range workload {
		wanted := job.demand()
		if amount(job.Resources) == 0 || tried[wanted] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		tried[wanted] = true
		useless = slices.DeleteFunc(useless, fits(job.request(), filters))
	}
	if len(tried) == 0 {
		return 0, nil
	}
	var sum int64
	for _, n := range useless {
		sum += amount(n.Free())
	}
	return sum, nil
}

// fits returns a test of whether the filters would let req onto a node.
func fits(req *node.Request, filters []filter.Filter) func(*node.Node) bool {
	var rules []filter.Rule
	for _, f := range filters {
		rules = append(rules, f.Rules(req)...)
	}
	return func(n *node.Node) bool {
		return !slices.ContainsFunc(rules, func(rule filter.Rule) bool { return !rule.Met(n) })
	}
}

func cpuOf(r node.Resources) int64 { return r.NanoCPUs }

func memoryOf(r node.Resources) int64 { return r.Memory }
