package scheduler

import (
	"math"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A plainShape is CPU, memory and GPUs. Those of a world are too far apart to be counted together.
type plainShape [3]float64

func plainShapeOf(r node.Resources, gpus int) plainShape {
	return plainShape{float64(r.NanoCPUs), float64(r.Memory), float64(gpus)}
}

func (s plainShape) holds(job plainShape) bool {
	return s[0] >= job[0] && s[1] >= job[1] && s[2] >= job[2]
}

// A plainMix is the GPU jobs that the reference thinks likely.
type plainMix struct {
	requests []*plainRequest
	chances  map[plainShape]float64
	// So many requests had come, and so many GPU jobs existed, when the chances were worked out.
	requestsThen, jobsThen int
}

func wantsGPUs(c node.Container) bool { return c.GPUs.All || c.GPUs.Count+len(c.GPUs.IDs) > 0 }

func (m *plainMix) observe(req *plainRequest) {
	if wantsGPUs(req.Container) {
		m.requests = append(m.requests, req)
	}
}

// update works the chances out again once there is a tenth more to go by.
func (m *plainMix) update(req *plainRequest, nodes []*plainNode) {
	counts, jobs, allGPUs := map[plainShape]float64{}, 0, 0
	for _, n := range nodes {
		allGPUs += len(n.gpus)
		for _, c := range n.containers {
			if wantsGPUs(c) {
				counts[plainShapeOf(c.Resources, len(c.GPUs.IDs))]++
				jobs++
			}
		}
	}
	known := max(m.requestsThen, m.jobsThen)
	if !wantsGPUs(req.Container) && req.Resources == (node.Resources{}) ||
		m.chances != nil && 10*max(len(m.requests)-m.requestsThen, jobs-known) <= known {
		return
	}
	m.requestsThen, m.jobsThen = len(m.requests), jobs

	requested, wholeNode := map[plainShape]float64{}, 2.0
	for _, r := range m.requests {
		if job := plainShapeOf(r.Resources, r.GPUs.Count+len(r.GPUs.IDs)); r.GPUs.All {
			wholeNode++
		} else {
			requested[job]++
			counts[job] = max(counts[job], requested[job])
		}
	}
	for _, count := range counts {
		wholeNode += count / 100
	}
	for _, n := range nodes {
		if all := plainShapeOf(n.capacity, len(n.gpus)); len(n.gpus) > 0 {
			counts[plainShape{0.75 * all[0], 0.75 * all[1], all[2]}] += wholeNode * all[2] / float64(allGPUs)
		}
	}
	m.chances = chancesOf(counts, nodes)
}

func chancesOf(counts map[plainShape]float64, nodes []*plainNode) map[plainShape]float64 {
	chances, total := map[plainShape]float64{}, 0.0
	for job, count := range counts {
		supply := 0.0
		for _, n := range nodes {
			supply += scoreIf(plainShapeOf(n.capacity, len(n.gpus)).holds(job), float64(len(n.gpus)))
		}
		if supply > 0 {
			chances[job] = count / supply
			total += chances[job]
		}
	}
	for job := range chances {
		chances[job] /= total
	}
	return chances
}

func (m *plainMix) stranded(free plainShape) (gpus float64) {
	for job, chance := range m.chances {
		usable := free[2]
		for i := range 2 {
			if job[i] > 0 {
				usable = min(usable, job[2]*free[i]/job[i])
			}
		}
		gpus += chance * (scoreIf(free.holds(job), (free[2]-usable)/2) + scoreIf(!free.holds(job), free[2]))
	}
	return gpus
}

func (m *plainMix) score(req *plainRequest, n *plainNode) float64 {
	before, after := n.freeAround(req)
	// The nudge keeps the map's order from deciding which way an exact half is rounded.
	return math.Round(1000*(m.stranded(before)-m.stranded(after))*(1+1e-9)) / 1000
}

// freeAround returns what is free without the request, and with it.
func (n *plainNode) freeAround(req *plainRequest) (before, after plainShape) {
	free, wanted := 0, req.GPUs.Count+len(req.GPUs.IDs)
	for _, gpu := range n.gpus {
		free += 1 - n.holders(gpu)
	}
	if req.GPUs.All {
		wanted = len(n.gpus)
	}
	all, used := plainShapeOf(n.capacity, free), plainShapeOf(n.sum(reservation), 0)
	job := plainShapeOf(req.Resources, wanted)
	for i := range all {
		before[i], after[i] = all[i]-used[i], all[i]-used[i]-job[i]
	}
	return before, after
}

func (n *plainNode) gpuFit(req *plainRequest) float64 {
	_, after := n.freeAround(req)
	return scoreIf(wantsGPUs(req.Container), -after[2])
}
