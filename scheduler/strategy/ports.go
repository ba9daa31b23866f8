package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// UncontestedPorts returns the priority that scores 0 where the request would
// take a port that an exited container needs to start again, and 100 elsewhere.
func UncontestedPorts() Priority {
	return Priority{Name: "uncontested-ports", Tier: Locality, Prepare: uncontestedPorts}
}

func uncontestedPorts(req *node.Request, _ Field) Scorer {
	bindings := req.Bindings()
	if len(bindings) == 0 {
		return nil
	}
	return func(n *node.Node) float64 {
		for _, b := range bindings {
			if !n.CanBindUncontested(b) {
				return 0
			}
		}
		return maxScore
	}
}
