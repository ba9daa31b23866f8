package strategy

import (
	"math"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// GPUPackingName is the name of [GPUPacking], which applies only under spread and binpack.
const GPUPackingName = "gpu-packing"

// GPUPacking returns the priority that keeps GPUs usable. A node scores minus the number of its free GPUs that the
// request would strand: that the next job is likely not to be able to use, because they are too few or too little CPU
// or memory is left beside them. It learns which jobs are likely, so each scheduler needs one of its own.
//
// A GPU job that strands as few on several nodes goes to the one that it fills best.
func GPUPacking() Priority {
	mix := new(jobMix)
	return Priority{
		Name: GPUPackingName, Tier: StrandedGPUs, Observe: mix.observe,
		Key: func(req *node.Request) string { return strconv.Itoa(mix.edition()) + " " + byShape(req) },
		Prepare: func(req *node.Request, field Field) Scorer {
			if unlimited(req) && !req.GPUs.Any() {
				return nil
			}
			return strandedBy(req, mix.forecast(field))
		},
		Tolerance: func(*node.Request) float64 { return Tol },
		Then:      []Priority{{Name: "best-fit", Tier: GPUFit, Key: byShape, Prepare: bestFit}},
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
		free, job := freeOn(n), shapeOf(req.Resources, req.GPUs.On(n))
		score, found := known[free]
		if !found {
			// Rounding lets the fit decide between nodes that differ only by jobs that hardly ever come.
			score = math.Round(Q*(likely.stranded(free)-likely.stranded(free.minus(job)))) / Q
			known[free] = score
		}
		return score
	}
}

// bestFit scores minus the GPUs that a job would leave free, and minus a fraction for the CPU and memory.
func bestFit(req *node.Request, _ Field) Scorer {
	if !req.GPUs.Any() {
		return nil
	}
	return func(n *node.Node) float64 {
		used := n.Estimated().Plus(req.Estimate())
		left := meanFree(share(used.NanoCPUs, n.Capacity.NanoCPUs), share(used.Memory, n.Capacity.Memory))
		return float64(req.GPUs.On(n)-n.FreeGPUs()) - left
	}
}

// byShape is the key of a priority that depends on what a request reserves, and on how many GPUs.
func byShape(req *node.Request) string {
	if req.GPUs.All {
		return byResources(req) + " all"
	}
	return byResources(req) + " " + strconv.Itoa(req.GPUs.Count+len(req.GPUs.IDs))
}

// A shape is what a job takes, or what a node has.
type shape struct{ cpu, memory, gpus float64 }

func shapeOf(r node.Resources, gpus int) shape {
	return shape{float64(max(r.NanoCPUs, 0)), float64(max(r.Memory, 0)), float64(gpus)}
}

func freeOn(n *node.Node) shape { return shapeOf(n.Free(), n.FreeGPUs()) }

func (s shape) minus(job shape) shape {
	return shape{s.cpu - job.cpu, s.memory - job.memory, s.gpus - job.gpus}
}

func (s shape) holds(job shape) bool {
	return s.gpus >= job.gpus && s.cpu >= job.cpu && s.memory >= job.memory
}

// A forecast is the GPU jobs that may come next. Their weights add up to 1.
type forecast []likelyJob

type likelyJob struct {
	shape
	weight float64
}

// stranded returns how many of a node's free GPUs are expected to be of no use. If a job does not fit, all are.
// If it does, those that CPU or memory would run out for, were more like it to come, count in part.
func (f forecast) stranded(free shape) (gpus float64) {
	for _, job := range f {
		if !free.holds(job.shape) {
			gpus += job.weight * free.gpus
			continue
		}
		usable := free.gpus
		if job.cpu*usable > free.cpu*job.gpus {
			usable = free.cpu * job.gpus / job.cpu
		}
		if job.memory*usable > free.memory*job.gpus {
			usable = free.memory * job.gpus / job.memory
		}
		gpus += job.weight * A * (free.gpus - usable)
	}
	return gpus
}

var Tol, Q, A, PF, P0, P1, GW, SW = 0.0, 1000.0, 0.5, 0.75, 2.0, 0.01, 1.0, 1.0
