package simulate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A Job is one container of a workload.
type Job struct {
	Name        string // jobs that share it are a group, as the replicas of a service are
	Resources   node.Resources
	GPUs        node.GPUs
	Constraints []node.Expression
	Arrival     time.Duration // since the start
	Duration    time.Duration // zero if it never ends
}

func (j Job) request() *node.Request {
	container := node.Container{Name: j.Name, Group: j.Name, Resources: j.Resources, GPUs: j.GPUs}
	return &node.Request{Container: container, Constraints: j.Constraints}
}

// A demand is all that decides which nodes a job fits, in a form that can be a map's key.
type demand struct {
	resources         node.Resources
	gpus, constraints string
}

func (j Job) demand() demand {
	return demand{j.Resources, fmt.Sprint(j.GPUs), fmt.Sprint(j.Constraints)}
}

func resources(cpus float64, memory int64) node.Resources {
	return node.Resources{NanoCPUs: nanos(cpus), Memory: memory}
}

func nanos(cpus float64) int64 { return int64(math.Round(cpus * 1e9)) }

// SeededWorkload draws jobs that never end: mostly small, a few large, and a few for a
// GPU if the fleet has one.
func SeededWorkload(seed uint64, count int, fleet []Machine) []Job {
	mix := slices.Concat(
		slices.Repeat([]Job{{Name: "web", Resources: resources(0.25, 512*units.MiB)}}, 8),
		slices.Repeat([]Job{{Name: "api", Resources: resources(0.5, 2*units.GiB)}}, 5),
		slices.Repeat([]Job{{Name: "worker", Resources: resources(2, 4*units.GiB)}}, 3),
		slices.Repeat([]Job{{Name: "cache", Resources: resources(0.5, 8*units.GiB)}}, 2),
		[]Job{{Name: "database", Resources: resources(6, 24*units.GiB)}},
	)
	if slices.ContainsFunc(fleet, func(m Machine) bool { return len(m.GPUs) > 0 }) {
		mix = append(mix, Job{Name: "train", Resources: resources(2, 8*units.GiB), GPUs: node.GPUs{Count: 1}})
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	jobs := make([]Job, count)
	for i := range jobs {
		jobs[i] = mix[rng.IntN(len(mix))]
	}
	return jobs
}

var workloadLayout = layout{
	required: []string{"name"},
	optional: []string{"cpus", "memory", "gpus", "constraints", "count", "arrival", "duration", "notes"},
}

// ReadWorkload reads a CSV file with a row for each kind of container.
func ReadWorkload(path string) ([]Job, error) {
	return readTable(path, workloadLayout, func(r *row) []Job {
		return slices.Repeat([]Job{{
			Name: cell(r, "name", parseName),
			Resources: node.Resources{
				NanoCPUs: cell(r, "cpus", r.mark.parseCPUs),
				Memory:   cell(r, "memory", r.mark.parseMemory),
			},
			GPUs:        cell(r, "gpus", parseGPURequest),
			Constraints: cell(r, "constraints", parseConstraints),
			Arrival:     cell(r, "arrival", parseTime),
			Duration:    cell(r, "duration", parseDuration),
		}}, cell(r, "count", parseCount))
	})
}
