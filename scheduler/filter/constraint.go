package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// constraint chooses nodes by their names and labels.
func constraint(req *node.Request) []Rule {
	return hardExpressions("constraint", req.Constraints, (*node.Node).MeetsConstraint)
}
