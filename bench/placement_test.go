package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/internal/cli/simulate"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A shape is what a node has, or what a job takes.
type shape struct{ cpus, gib, gpus int }

var (
	nodeShapes = []shape{{64, 256, 0}, {32, 128, 2}, {64, 256, 4}, {96, 768, 8}, {128, 512, 8}}
	largest    = shape{128, 768, 8}
)

// A jobMix has the percentage of jobs that want each of gpuCounts.
type jobMix [len(gpuCounts)]int

var gpuCounts = [...]int{0, 1, 2, 4, 8}

// BenchmarkPlacement fills fleets with jobs, and reports the percentage of GPUs that each policy leaves idle.
func BenchmarkPlacement(b *testing.B) {
	// One small fleet is a matter of luck, so there are many of those.
	for _, size := range []struct{ nodes, seeds int }{{30, 100}, {1000, 3}} {
		for _, mix := range []struct {
			name string
			jobMix
		}{
			{"one-GPU", jobMix{10, 84, 3, 2, 1}},
			{"multi-GPU", jobMix{10, 55, 15, 12, 8}},
			{"CPU-only", jobMix{35, 59, 3, 2, 1}},
		} {
			b.Run(fmt.Sprintf("%d/%s", size.nodes, mix.name), func(b *testing.B) {
				idle, gpus := map[string]int{}, 0
				for b.Loop() {
					for seed := range uint64(size.seeds) {
						nodes, jobs := mix.draw(seed, size.nodes)
						gpus += gpusOf(nodes)
						idle["best-fit"] += idleUnder(bestFit, nodes, jobs)
						idle["kube"] += idleUnder(kubeDefault, nodes, jobs)
						for _, name := range strategy.Names() {
							result, err := scenarioOf(seed, nodes, jobs).Run(b.Context(), name)
							succeed(b, err)
							idle[name] += result.IdleGPUs
						}
					}
				}
				for policy, count := range idle {
					b.ReportMetric(100*float64(count)/float64(gpus), policy+"-idle-%")
				}
			})
		}
	}
}

// draw returns a fleet, and jobs that together want exactly its GPUs.
func (m jobMix) draw(seed uint64, size int) (nodes, jobs []shape) {
	dice := rand.New(rand.NewPCG(seed, 0))
	for range size {
		nodes = append(nodes, nodeShapes[dice.IntN(len(nodeShapes))])
	}
	var urn []int
	for i, percent := range m {
		urn = append(urn, slices.Repeat([]int{gpuCounts[i]}, percent)...)
	}
	for left := gpusOf(nodes); left > 0; {
		gpus := urn[dice.IntN(len(urn))]
		cpus := gpus * (4 + 2*dice.IntN(5))
		if gpus == 0 {
			cpus = 4 << dice.IntN(4)
		}
		if gpus <= left {
			jobs, left = append(jobs, shape{cpus, cpus * (2 + 2*dice.IntN(3)), gpus}), left-gpus
		}
	}
	return nodes, jobs
}

func gpusOf(shapes []shape) (sum int) {
	for _, s := range shapes {
		sum += s.gpus
	}
	return sum
}

func scenarioOf(seed uint64, nodes, jobs []shape) simulate.Scenario {
	s := simulate.Scenario{Seed: seed}
	for i, n := range nodes {
		m := simulate.Machine{Name: strconv.Itoa(i), Resources: n.resources()}
		for index := range n.gpus {
			m.GPUs = append(m.GPUs, node.GPU{Index: strconv.Itoa(index)})
		}
		s.Fleet = append(s.Fleet, m)
	}
	for _, job := range jobs {
		s.Workload = append(s.Workload, simulate.Job{Resources: job.resources(), GPUs: node.GPUs{Count: job.gpus}})
	}
	return s
}

func (s shape) resources() node.Resources {
	return node.Resources{NanoCPUs: int64(s.cpus) * 1e9, Memory: int64(s.gib) << 30}
}

// idleUnder gives each job to the first node with the highest score, and returns how many GPUs are left.
func idleUnder(score func(left, capacity shape) float64, nodes, jobs []shape) int {
	free := slices.Clone(nodes)
	for _, job := range jobs {
		winner, best, after := -1, math.Inf(-1), shape{}
		for i, f := range free {
			left := shape{f.cpus - job.cpus, f.gib - job.gib, f.gpus - job.gpus}
			if min(left.cpus, left.gib, left.gpus) < 0 {
				continue
			}
			if s := score(left, nodes[i]); s > best {
				winner, best, after = i, s, left
			}
		}
		if winner >= 0 {
			free[winner] = after
		}
	}
	return gpusOf(free)
}

// bestFit measures against the largest node, so that what is left counts the same on every kind.
func bestFit(left, _ shape) float64 {
	return -ratio(left.cpus, largest.cpus) - ratio(left.gib, largest.gib) - ratio(left.gpus, largest.gpus)
}

// kubeDefault is least-allocated plus balanced allocation. By default, neither looks at GPUs.
func kubeDefault(left, capacity shape) float64 {
	cpu, memory := ratio(left.cpus, capacity.cpus), ratio(left.gib, capacity.gib)
	return (cpu+memory)/2 + 1 - math.Abs(cpu-memory)/2
}

func ratio(part, whole int) float64 { return float64(part) / float64(whole) }
