package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// spread prefers the healthiest node, then the emptiest, then the one with the
// fewest containers, so that losing a node loses little.
func spread(req *node.Request, _ Field) Scorer {
	return func(n *node.Node) float64 {
		return score(healthFactor*n.Health+maxUsage-usage(n, req.Resources), maxContainers-containers(n))
	}
}
