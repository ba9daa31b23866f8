package simulate

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// stranded sums what is free of one resource on the nodes where no job that reserves it would fit. If no job
// reserves it, none is stranded: it is only not wanted.
func (r *replay) stranded(ctx context.Context, workload []Job, amount func(node.Resources) int64) (int64, error) {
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
		prospect := r.scheduler.Prospects(job.request())
		useless = slices.DeleteFunc(useless, func(n *node.Node) bool { return prospect(n) == scheduler.Now })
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

func cpuOf(r node.Resources) int64 { return r.NanoCPUs }

func memoryOf(r node.Resources) int64 { return r.Memory }
