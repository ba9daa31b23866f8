package scheduler

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// This file is the scheduler written the slow and plain way, from lists of containers.
// It uses the node package's types for their fields, and calls none of their methods.

type plainNode struct {
	name       string
	labels     map[string]string
	health     int
	capacity   node.Resources
	gpus       []node.GPU
	images     []string
	containers []node.Container

	// measured is the last load, and estimatedThen the estimate at that time.
	measured, estimatedThen node.Resources
}

type plainRequest struct {
	node.Container
	image       string
	imageSize   int64
	strategy    string
	spread      []string
	preferred   map[string]bool
	expressions []plainExpression
}

type plainExpression struct {
	kind, key, value string
	negated, soft    bool
}

func (n *plainNode) running() []node.Container {
	return slices.DeleteFunc(slices.Clone(n.containers), func(c node.Container) bool { return c.Released })
}

func (n *plainNode) sum(of func(node.Container) node.Resources) (total node.Resources) {
	for _, c := range n.running() {
		total.NanoCPUs += of(c).NanoCPUs
		total.Memory += of(c).Memory
	}
	return total
}

func reservation(c node.Container) node.Resources { return c.Resources }

func estimate(c node.Container) node.Resources {
	return node.Resources{NanoCPUs: cmp.Or(c.Resources.NanoCPUs, cpu/10), Memory: cmp.Or(c.Resources.Memory, 200*mib)}
}

func (n *plainNode) meets(e plainExpression) bool {
	var candidates []string
	switch {
	case e.kind == "whitelist":
		return slices.Contains(strings.Split(e.value, "|"), n.name)
	case e.kind == "constraint" && e.key == "node":
		candidates = []string{n.name}
	case e.kind == "constraint":
		candidates = []string{n.labels[e.key]}
	case e.key == "image":
		candidates = n.images
	default:
		for _, c := range n.containers {
			if e.key == "container" {
				candidates = append(candidates, c.Name)
			} else {
				candidates = append(candidates, c.Labels[e.key])
			}
		}
	}
	return e.negated != slices.ContainsFunc(candidates, func(s string) bool {
		matched, _ := path.Match(e.value, s)
		return matched
	})
}

// portTaken knows only fixed ports. Package node checks ranges against a scan of its own.
func portTaken(wanted []node.Port, by []node.Container) bool {
	for _, c := range by {
		for _, held := range c.Ports {
			for _, p := range wanted {
				if p.First == held.First && p.Protocol == held.Protocol &&
					(p.IP == held.IP || !p.IP.IsValid() || !held.IP.IsValid()) {
					return true
				}
			}
		}
	}
	return false
}

func isNamed(gpu node.GPU, ids []string) bool {
	return slices.Contains(ids, gpu.Index) || slices.Contains(ids, gpu.UUID)
}

func (n *plainNode) holders(gpu node.GPU) (count int) {
	for _, c := range n.running() {
		if isNamed(gpu, c.GPUs.IDs) {
			count++
		}
	}
	return count
}

func (n *plainNode) hasGPUs(want node.GPUs) bool {
	free := slices.DeleteFunc(slices.Clone(n.gpus), func(gpu node.GPU) bool { return n.holders(gpu) > 0 })
	if want.All {
		return len(free) > 0 && len(free) == len(n.gpus)
	}
	for _, id := range want.IDs {
		if !slices.ContainsFunc(free, func(gpu node.GPU) bool { return isNamed(gpu, []string{id}) }) {
			return false
		}
	}
	return want.Count <= len(slices.DeleteFunc(free, func(gpu node.GPU) bool { return isNamed(gpu, want.IDs) }))
}

func (n *plainNode) fits(req *plainRequest) bool {
	for _, e := range req.expressions {
		if !e.soft && !n.meets(e) {
			return false
		}
	}
	if slots, err := strconv.Atoi(n.labels["containerslots"]); err == nil && len(n.containers) >= slots {
		return false
	}
	used := n.sum(reservation)
	return n.health > 0 && !portTaken(req.Ports, n.running()) && n.hasGPUs(req.GPUs) &&
		used.NanoCPUs+req.Resources.NanoCPUs <= n.capacity.NanoCPUs && used.Memory+req.Resources.Memory <= n.capacity.Memory
}

// A plainScheduler has the state that outlives a decision.
type plainScheduler struct {
	strategy string
	weights  []WeightedPriority // only names and weights are read
	nodes    []*plainNode
	turn     int
}

// schedule returns the index of the winner, or -1, and the total of each node that fits.
func (s *plainScheduler) schedule(req *plainRequest) (winner int, totals map[string]float64) {
	fitting := slices.DeleteFunc(slices.Clone(s.nodes), func(n *plainNode) bool { return !n.fits(req) })
	weights := s.weights
	isStrategyOn := func(p WeightedPriority) bool { return p.Name == "strategy" && p.Weight > 0 }
	if req.strategy != "" && !slices.ContainsFunc(weights, isStrategyOn) {
		weights = append(slices.Clone(weights), WeightedPriority{strategy.Priority{Name: "strategy"}, 1})
	}
	totals, best := map[string]float64{}, 0.0
	for _, n := range fitting {
		total := 0.0
		for _, p := range weights {
			total += p.Weight * s.score(p.Name, req, n, fitting)
		}
		totals[n.name], best = total, max(best, total)
	}

	var tied, tiedWithImage []int
	for step := range s.nodes {
		i := (s.turn + step) % len(s.nodes)
		if total, fits := totals[s.nodes[i].name]; fits && total == best {
			tied = append(tied, i)
			if slices.Contains(s.nodes[i].images, req.image) {
				tiedWithImage = append(tiedWithImage, i)
			}
		}
	}
	if len(tiedWithImage) > 0 {
		tied = tiedWithImage
	}
	if len(tied) == 0 {
		return -1, totals
	}
	if len(tied) > 1 {
		s.turn = tied[0] + 1
	}
	return tied[0], totals
}

func (s *plainScheduler) score(priority string, req *plainRequest, n *plainNode, fitting []*plainNode) float64 {
	cpuShare, memoryShare := n.shares(req, n.sum(estimate))
	switch priority {
	case "strategy":
		return n.classicScore(cmp.Or(req.strategy, s.strategy), req)
	case "soft-expressions":
		return n.softScore(req)
	case "preferred-nodes":
		return scoreIf(req.preferred[n.name], 100)
	case "uncontested-ports":
		return scoreIf(len(req.Ports) > 0 && !portTaken(req.Ports, n.containers), 100)
	case "topology-spread":
		return s.topologyScore(req, n, fitting)
	case "least-requested":
		return 100 * (1 - (cpuShare+memoryShare)/2)
	case "most-requested":
		return 100 * (cpuShare + memoryShare) / 2
	case "balanced-allocation":
		return scoreIf(cpuShare < 1 && memoryShare < 1, 100*(1-math.Abs(cpuShare-memoryShare)))
	case "image-locality":
		lacksImage := func(other *plainNode) bool { return !slices.Contains(other.images, req.image) }
		holders := slices.DeleteFunc(slices.Clone(s.nodes), lacksImage)
		size := float64(req.imageSize/mib) * float64(len(holders)) / float64(len(s.nodes))
		return scoreIf(slices.Contains(holders, n), 100*(min(max(size, 23), 1000)-23)/977)
	case "group-spread":
		return scoreIf(req.Group != "", groupScore(req.Group, n, fitting))
	case "measured-load":
		now := n.sum(estimate)
		cpuShare, memoryShare = n.shares(req, node.Resources{
			NanoCPUs: n.measured.NanoCPUs + max(now.NanoCPUs-n.estimatedThen.NanoCPUs, 0),
			Memory:   n.measured.Memory + max(now.Memory-n.estimatedThen.Memory, 0),
		})
		return 100 * (1 - (cpuShare+memoryShare)/2)
	}
	panic("the reference lacks the priority " + priority)
}

func scoreIf(condition bool, score float64) float64 {
	if condition {
		return score
	}
	return 0
}

func (n *plainNode) shares(req *plainRequest, used node.Resources) (cpuShare, memoryShare float64) {
	more := estimate(req.Container)
	return min(1, float64(used.NanoCPUs+more.NanoCPUs)/float64(n.capacity.NanoCPUs)),
		min(1, float64(used.Memory+more.Memory)/float64(n.capacity.Memory))
}

func (n *plainNode) classicScore(strategy string, req *plainRequest) float64 {
	percent := func(want, used, capacity int64) int {
		if want == 0 {
			return 100
		}
		return int(100 * (used + want) / capacity)
	}
	used := n.sum(reservation)
	usage := percent(req.Resources.NanoCPUs, used.NanoCPUs, n.capacity.NanoCPUs) +
		percent(req.Resources.Memory, used.Memory, n.capacity.Memory)
	count := len(n.containers)
	if strategy == "spread" {
		usage, count = 200-usage, 1_000_000-count
	}
	return float64((10*n.health+usage)*1_000_001+count) * (100.0 / (1201 * 1_000_001))
}

func (n *plainNode) softScore(req *plainRequest) float64 {
	var wishes, met float64
	for _, e := range req.expressions {
		wishes += scoreIf(e.soft, 1)
		met += scoreIf(e.soft && n.meets(e), 1)
	}
	return scoreIf(wishes > 0, 100*met/wishes)
}

func (n *plainNode) domain(key string) string {
	if key == "node" {
		return n.name
	}
	return n.labels[key]
}

// members counts a group's running containers on those of the nodes that share a domain with n.
func (n *plainNode) members(group, key string, nodes []*plainNode) (count float64) {
	for _, other := range nodes {
		for _, c := range other.containers {
			count += scoreIf(!c.Released && c.Group == group && other.domain(key) == n.domain(key), 1)
		}
	}
	return count
}

func (s *plainScheduler) topologyScore(req *plainRequest, n *plainNode, fitting []*plainNode) float64 {
	crowds := map[*plainNode]float64{} // of the nodes that have every label
	for _, key := range req.spread {
		domains := map[string]bool{}
		for _, other := range fitting {
			domains[other.domain(key)] = true
		}
		delete(domains, "")
		for _, other := range fitting {
			if !slices.ContainsFunc(req.spread, func(key string) bool { return other.domain(key) == "" }) {
				crowds[other] += math.Log(float64(len(domains)+2)) * other.members(req.Group, key, s.nodes)
			}
		}
	}
	own, labelled := crowds[n]
	least, most := own, own
	for _, crowd := range crowds {
		least, most = min(least, crowd), max(most, crowd)
	}
	if most == 0 {
		return scoreIf(labelled, 100)
	}
	return scoreIf(labelled, 100*(most+least-own)/most)
}

func groupScore(group string, n *plainNode, fitting []*plainNode) float64 {
	by := func(key string) float64 {
		most := 0.0
		for _, other := range fitting {
			if other.domain(key) != "" {
				most = max(most, other.members(group, key, fitting))
			}
		}
		if most == 0 {
			return 100
		}
		return 100 * (most - n.members(group, key, fitting)) / most
	}
	if n.labels["zone"] == "" {
		return by("node")
	}
	return 1.0/3*by("node") + 2.0/3*by("zone")
}
