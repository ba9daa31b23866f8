package scheduler

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// The reference is the scheduler written the slow and plain way, from lists of containers.
// It uses the node package's types for their fields, and calls none of their methods. This file has its filters.

type plainNode struct {
	name       string
	labels     map[string]string
	health     int
	capacity   node.Resources
	gpus       []node.GPU
	images     []string
	containers []node.Container

	reading       node.Reading
	estimatedThen node.Resources // when the reading was taken, or less if containers have left since
}

type plainRequest struct {
	node.Container
	image       string
	imageSize   int64
	strategy    string
	spread      []string
	preferred   map[string]bool
	caches      map[string]int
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
