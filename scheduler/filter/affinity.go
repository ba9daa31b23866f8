package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// affinity chooses nodes by the containers and images that they have.
func affinity(req *node.Request) []Rule {
	return hardExpressions("affinity", req.Affinities, (*node.Node).MeetsAffinity)
}
