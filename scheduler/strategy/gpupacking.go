package strategy

import (
	"math"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// GPUPackingName is the name of [GPUPacking]. Unless a configuration names it, it applies only under spread
// and binpack.
const GPUPackingName = "gpu-packing"

// precision is into how many parts a GPU is divided for a score.
const precision = 1000

// GPUPacking returns the priority that keeps GPUs usable. A node scores minus the number of its free GPUs that the
// request would strand: that the next job is likely not to be able to use, because they are too few or too little CPU
// or memory is left beside them. It learns which jobs are likely, so each scheduler needs one of its own.
//
// A GPU job that strands as few on several nodes goes to the one where it leaves the fewest free, so that
// the others can empty as their jobs end.
func GPUPacking() Priority {
	mix := &jobMix{requested: tally{}}
	return Priority{
		Name: GPUPackingName, Tier: StrandedGPUs, Observe: mix.observe,
		Key: func(req *node.Request) string {
			return strconv.Itoa(mix.edition()) + " " + byResources(req) + " " + byGPUs(req)
		},
		Prepare: func(req *node.Request, field Field) Scorer {
			if unlimited(req) && !req.GPUs.Any() {
				return nil
			}
			return strandedBy(req, mix.forecast(field))
		},
		Then: []Priority{{Name: "best-fit", Tier: GPUFit, Key: byGPUs, Prepare: bestFit}},
	}
}

func strandedBy(req *node.Request, likely forecast) Scorer {
	if len(likely) == 0 {
		return nil
	}
	known := map[shape]float64{} // A large fleet has few kinds of node, and so many that have the same free.
	return func(n *node.Node) float64 {
		if len(n.GPUs) == 0 {
			return 0
		}
		free, job := shapeOf(n.Free(), n.FreeGPUs()), shapeOf(req.Resources, req.GPUs.On(n))
		score, found := known[free]
		if !found {
			// Rounding lets the fit decide between nodes that differ only by jobs that hardly ever come.
			score = math.Round(precision*(likely.stranded(free)-likely.stranded(free.minus(job)))) / precision
			known[free] = score
		}
		return score
	}
}

// bestFit scores minus the GPUs that a job would leave free.
func bestFit(req *node.Request, _ Field) Scorer {
	if !req.GPUs.Any() {
		return nil
	}
	return func(n *node.Node) float64 { return float64(req.GPUs.On(n) - n.FreeGPUs()) }
}

// byGPUs is the key of a priority that depends only on how many GPUs a request wants.
func byGPUs(req *node.Request) string {
	if req.GPUs.All {
		return "all"
	}
	return strconv.Itoa(req.GPUs.Number())
}
