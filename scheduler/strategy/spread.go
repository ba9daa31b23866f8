package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// loadNoise is by how much of their capacity two nodes' loads may differ, and the nodes still be equal.
const loadNoise = 0.15

// spread prefers the emptiest node, so that losing a node loses little. For a container that reserves something, that
// is Classic Swarm's formula. One with no limits goes by the expected load, and among nodes whose loads are about
// the same by the estimates, which have no noise.
func spread() Priority {
	return Priority{
		Name: "spread", Key: byResources,
		Prepare: func(req *node.Request, _ Field) Scorer {
			if !unlimited(req) {
				return func(n *node.Node) float64 { return classicScore(fullHealth, float64(maxUsage-usage(n, req.Resources))) }
			}
			return func(n *node.Node) float64 {
				return classicScore(fullHealth, maxUsage*(1-min(scarcer(n, n.Expected().Plus(req.Estimate())), 1)))
			}
		},
		Tolerance: func(req *node.Request) float64 {
			if !unlimited(req) {
				return 0
			}
			return classicScore(0, maxUsage*loadNoise)
		},
		Then: []Priority{
			onlyIf(reserves, byCount("fewest-containers", -1, (*node.Node).Active)),
			onlyIf(unlimited, Priority{Name: "least-estimated", Key: byResources, Prepare: leastEstimated}),
		},
	}
}

// leastEstimated counts the request in, so that a small node gets one only when that leaves it no fuller than others.
func leastEstimated(req *node.Request, _ Field) Scorer {
	return func(n *node.Node) float64 { return -maxScore * scarcer(n, n.Estimated().Plus(req.Estimate())) }
}

// scarcer returns the larger of the shares of n's CPU and memory that an amount is. It may be over 1.
func scarcer(n *node.Node, amount node.Resources) float64 {
	return max(ratio(amount.NanoCPUs, n.Capacity.NanoCPUs), ratio(amount.Memory, n.Capacity.Memory))
}

func ratio(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }
