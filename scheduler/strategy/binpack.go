package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// binpack prefers the healthiest node, then the fullest, then the one with the
// most containers, so that whole nodes stay free for large requests.
func binpack(req *node.Request, _ Field) Scorer {
	return func(n *node.Node) float64 {
		return score(healthFactor*n.Health+usage(n, req.Resources), containers(n))
	}
}
