package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// availability refuses the nodes that an operator has taken out of use.
func availability(*node.Request) []Rule {
	return []Rule{{
		Key:     "open",
		Met:     func(n *node.Node) bool { return !n.Cordoned },
		Explain: says("is", "are", "paused or drained"),
	}}
}
