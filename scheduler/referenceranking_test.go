package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// plainTiers are in their order. A priority that plainTierOf lacks is in the weighted sum.
var (
	plainTiers = []string{
		"health", "memory", "soft expressions", "locality and spreading", "reserved memory", "stranded GPUs",
		"GPU fit", "weighted sum", "tie-break",
	}
	plainTierOf = map[string]string{
		"health": "health", "memory-pressure": "memory", "soft-expressions": "soft expressions",
		"preferred-nodes": "locality and spreading", "uncontested-ports": "locality and spreading",
		"topology-spread": "locality and spreading", "gpu-packing": "stranded GPUs",
	}
)

// A plainScheduler has the state that outlives a decision.
type plainScheduler struct {
	config Config // only names and weights are read of its priorities
	nodes  []*plainNode
	turn   int
	mix    plainMix
}

// A standing is a node's total in each tier.
type standing map[string]float64

// firstDifference returns the first tier in which two standings differ, or "".
func (a standing) firstDifference(b standing) string {
	for _, tier := range plainTiers {
		if a[tier] != b[tier] {
			return tier
		}
	}
	return ""
}

// schedule returns the index of the winner, or -1, and the standing of each node that fits.
func (s *plainScheduler) schedule(req *plainRequest) (winner int, standings map[string]standing) {
	defer s.mix.observe(req)
	fitting := slices.DeleteFunc(slices.Clone(s.nodes), func(n *plainNode) bool { return !n.fits(req) })
	standings = map[string]standing{}
	for _, n := range fitting {
		standings[n.name] = standing{}
	}
	leading := slices.Clone(fitting)
	for _, tier := range plainTiers {
		best := math.Inf(-1)
		for _, n := range fitting {
			if standings[n.name][tier] = s.total(tier, req, n, fitting, leading); slices.Contains(leading, n) {
				best = max(best, standings[n.name][tier])
			}
		}
		leading = slices.DeleteFunc(leading, func(n *plainNode) bool { return standings[n.name][tier] < best })
	}

	mostCaches := 0
	for _, n := range leading {
		mostCaches = max(mostCaches, req.caches[n.name])
	}
	leading = slices.DeleteFunc(leading, func(n *plainNode) bool { return req.caches[n.name] < mostCaches })

	var tied, tiedWithImage []int
	for step := range s.nodes {
		i := (s.turn + step) % len(s.nodes)
		if slices.Contains(leading, s.nodes[i]) {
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
		return -1, standings
	}
	if len(tied) > 1 {
		s.turn = tied[0] + 1
	}
	return tied[0], standings
}

// weightOf returns how much a priority counts, and in which tier.
func (s *plainScheduler) weightOf(p WeightedPriority, req *plainRequest) (weight float64, tier string) {
	weight, tier = p.Weight, cmp.Or(plainTierOf[p.Name], "weighted sum")
	if s.config.Classic && slices.Contains([]string{"health", "memory-pressure", "gpu-packing"}, p.Name) {
		weight = 0
	}
	for _, change := range s.config.Priorities {
		switch isWish := tier == "soft expressions" || tier == "locality and spreading"; {
		case change.Name != p.Name:
		case isWish && change.Weight >= 1000:
			weight, tier = change.Weight/1000, "locality and spreading"
		case isWish:
			weight, tier = change.Weight, "weighted sum"
		default:
			weight = change.Weight
		}
	}
	if p.Name == "strategy" && weight == 0 && req.strategy != "" {
		weight = 1
	}
	return weight, tier
}

// total returns a node's total in a tier. leading are the nodes that the earlier tiers have left.
func (s *plainScheduler) total(tier string, req *plainRequest, n *plainNode, fitting, leading []*plainNode) float64 {
	strategyWeight, _ := s.weightOf(weighted("strategy", 1), req)
	packsGPUs := strategyWeight > 0 || slices.ContainsFunc(s.config.Priorities, named("gpu-packing"))
	total := 0.0
	for _, p := range builtInPriorities() {
		switch weight, own := s.weightOf(p, req); {
		case weight == 0 || p.Name == "gpu-packing" && !packsGPUs:
		case p.Name == "memory-pressure" && tier == "reserved memory":
			return scoreIf(req.Resources != node.Resources{} || !n.nearlyOut(n.sum(reservation).Memory), 100)
		case p.Name == "gpu-packing" && tier == "GPU fit":
			return n.gpuFit(req)
		case p.Name == "strategy" && tier == "tie-break":
			return s.tieBreak(req, n)
		case p.Name == "strategy" && tier == own:
			total += weight * s.strategyScore(req, n, leading)
		case tier == own:
			total += weight * s.score(p.Name, req, n, fitting)
		}
	}
	return total
}

func (s *plainScheduler) score(priority string, req *plainRequest, n *plainNode, fitting []*plainNode) float64 {
	cpuShare, memoryShare := n.shares(req, n.sum(estimate))
	switch priority {
	case "health":
		return float64(n.health)
	case "memory-pressure":
		return scoreIf(n.reading.Memory < 0.9, 100)
	case "gpu-packing":
		s.mix.update(req, s.nodes)
		return s.mix.score(req, n)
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
		cpuShare, memoryShare = n.shares(req, n.load())
		return 100 * (1 - (cpuShare+memoryShare)/2)
	}
	panic("the reference lacks the priority " + priority)
}

func (s *plainScheduler) packs(req *plainRequest) bool {
	return cmp.Or(req.strategy, s.config.Strategy) == "binpack"
}

func (s *plainScheduler) strategyScore(req *plainRequest, n *plainNode, leading []*plainNode) float64 {
	scaled := func(health int, merit float64) float64 { return 100 * (float64(10*health) + merit) / 1200 }
	switch {
	case s.config.Classic:
		return scaled(n.health, n.classicMerit(req, s.packs(req)))
	case req.Resources != node.Resources{}:
		return scaled(100, n.classicMerit(req, s.packs(req)))
	case s.packs(req):
		if memory := n.expected(req).Memory; n.nearlyOut(memory) {
			return scaled(100, 200/(1+float64(memory)/float64(n.capacity.Memory)))
		}
		return 100
	}
	load := func(n *plainNode) float64 { return min(1, n.scarcer(n.expected(req))) }
	least := slices.MinFunc(leading, func(a, b *plainNode) int { return cmp.Compare(load(a), load(b)) })
	own, best := scaled(100, 200*(1-load(n))), scaled(100, 200*(1-load(least)))
	if own >= best-scaled(0, 30) && own <= best {
		return best
	}
	return own
}

func (n *plainNode) classicMerit(req *plainRequest, packs bool) float64 {
	percent := func(want, used, capacity int64) int64 {
		if want == 0 {
			return 100
		}
		return 100 * (used + want) / capacity
	}
	used := n.sum(reservation)
	usage := float64(percent(req.Resources.NanoCPUs, used.NanoCPUs, n.capacity.NanoCPUs) +
		percent(req.Resources.Memory, used.Memory, n.capacity.Memory))
	return scoreIf(packs, usage) + scoreIf(!packs, 200-usage)
}

func (s *plainScheduler) tieBreak(req *plainRequest, n *plainNode) float64 {
	sign, estimated, more := scoreIf(s.packs(req), 2)-1, n.sum(estimate), estimate(req.Container)
	switch {
	case s.config.Classic:
		return sign * float64(len(n.containers))
	case req.Resources != node.Resources{}:
		return sign * float64(len(n.running()))
	case s.packs(req):
		return float64(estimated.Memory) / float64(n.capacity.Memory)
	}
	return -n.scarcer(node.Resources{NanoCPUs: estimated.NanoCPUs + more.NanoCPUs, Memory: estimated.Memory + more.Memory})
}

func (n *plainNode) nearlyOut(memory int64) bool { return 10*memory >= 9*n.capacity.Memory }

func (n *plainNode) load() node.Resources {
	now := n.sum(estimate)
	return node.Resources{
		NanoCPUs: int64(n.reading.CPU*float64(n.capacity.NanoCPUs)) + max(now.NanoCPUs-n.estimatedThen.NanoCPUs, 0),
		Memory:   int64(n.reading.Memory*float64(n.capacity.Memory)) + max(now.Memory-n.estimatedThen.Memory, 0),
	}
}

// expected is with the request on the node.
func (n *plainNode) expected(req *plainRequest) node.Resources {
	load, reserved, more := n.load(), n.sum(reservation), estimate(req.Container)
	return node.Resources{
		NanoCPUs: max(load.NanoCPUs, reserved.NanoCPUs) + more.NanoCPUs,
		Memory:   max(load.Memory, reserved.Memory) + more.Memory,
	}
}

func (n *plainNode) scarcer(r node.Resources) float64 {
	return max(float64(r.NanoCPUs)/float64(n.capacity.NanoCPUs), float64(r.Memory)/float64(n.capacity.Memory))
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
