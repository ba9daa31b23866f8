package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// health refuses the nodes that are known not to work. One that has only begun
// to fail passes, and is left to the strategy to avoid.
func health(*node.Request) []Rule {
	return []Rule{{
		Key:     "healthy",
		Met:     func(n *node.Node) bool { return n.Health > 0 },
		Explain: says("is", "are", "unhealthy"),
	}}
}
