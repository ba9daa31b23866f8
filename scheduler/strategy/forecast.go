package strategy

import (
	"cmp"
	"slices"
)

const (
	// maxLikelyJobs bounds the cost of a score.
	maxLikelyJobs = 64
	// shortfallWeight is how much a GPU counts as stranded if one more job fits, but CPU or memory would run out
	// before it was reached. Leaner jobs may yet come and use it.
	shortfallWeight = 0.5
)

// A forecast is the GPU jobs that may come next. Their weights add up to 1.
type forecast []group

// forecastOf divides each count of jobs by the GPUs on the kinds of node that could hold them, so that a job
// that few nodes can take has those nodes kept for it. It changes jobs.
func forecastOf(jobs, kinds []group) forecast {
	likely := jobs[:0]
	for _, job := range jobs {
		supply := 0.0
		for _, kind := range kinds {
			if kind.holds(job.shape) {
				supply += kind.weight * kind.gpus
			}
		}
		if supply > 0 {
			likely = append(likely, group{job.shape, job.weight / supply})
		}
	}
	slices.SortStableFunc(likely, func(a, b group) int { return cmp.Compare(b.weight, a.weight) })
	likely = likely[:min(len(likely), maxLikelyJobs)]
	total := totalWeight(likely)
	for i := range likely {
		likely[i].weight /= total
	}
	return likely
}

// stranded returns how many of a node's free GPUs are expected to be of no use to the next job.
func (f forecast) stranded(free shape) (gpus float64) {
	for _, job := range f {
		if !free.holds(job.shape) {
			gpus += job.weight * free.gpus
			continue
		}
		usable := free.gpus // by jobs like this one, until CPU or memory runs out
		if job.cpu*usable > free.cpu*job.gpus {
			usable = free.cpu * job.gpus / job.cpu
		}
		if job.memory*usable > free.memory*job.gpus {
			usable = free.memory * job.gpus / job.memory
		}
		gpus += job.weight * shortfallWeight * (free.gpus - usable)
	}
	return gpus
}
