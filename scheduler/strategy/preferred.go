package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// PreferredNodes returns the priority that scores 100 on the nodes that the
// request prefers, and 0 elsewhere.
func PreferredNodes() Priority {
	return Priority{Name: "preferred-nodes", Tier: Locality, Prepare: preferredNodes}
}

func preferredNodes(req *node.Request, _ Field) Scorer {
	if len(req.Preferred) == 0 {
		return nil
	}
	return func(n *node.Node) float64 {
		if req.Preferred[n.ID] {
			return maxScore
		}
		return 0
	}
}
