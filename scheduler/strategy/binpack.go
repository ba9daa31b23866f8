package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// binpack prefers the fullest node, so that whole nodes stay free for large requests. For a container that reserves
// something, that is Classic Swarm's formula. No filter tells when a node is full for one with no limits, so
// it goes to the fullest that has memory to spare, or if none has, to the one that is least short.
func binpack() Priority {
	return Priority{
		Name: "binpack", Key: byResources,
		Prepare: func(req *node.Request, _ Field) Scorer {
			if !unlimited(req) {
				return func(n *node.Node) float64 { return classicScore(fullHealth, float64(usage(n, req.Resources))) }
			}
			return func(n *node.Node) float64 {
				if memory := n.Expected().Memory + req.Estimate().Memory; node.NearlyAll(memory, n.Capacity.Memory) {
					return classicScore(fullHealth, maxUsage/(1+ratio(memory, n.Capacity.Memory)))
				}
				return maxScore
			}
		},
		Then: []Priority{
			onlyIf(reserves, byCount("most-containers", +1, (*node.Node).Active)),
			onlyIf(unlimited, Priority{Name: "most-estimated", Key: byNodeAlone, Prepare: mostEstimated}),
		},
	}
}

// mostEstimated leaves the request out, or else an empty small node would seem fuller than a large one in use.
func mostEstimated(*node.Request, Field) Scorer {
	return func(n *node.Node) float64 { return maxScore * ratio(n.Estimated().Memory, n.Capacity.Memory) }
}
