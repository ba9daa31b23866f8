package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

const (
	zoneLabel = "zone"
	zoneShare = 2.0 / 3 // a zone fails as a whole, so it counts for more than a node
)

// GroupSpread returns the priority that spreads every group, asked or not: it favours
// the nodes, and above all the zones, that have the fewest of the request's group. It is
// Kubernetes' SelectorSpread, and a node's zone is its label "zone".
func GroupSpread() Priority { return Priority{Name: "group-spread", Prepare: groupSpread} }

func groupSpread(req *node.Request, field Field) Scorer {
	if req.Group == "" {
		return nil
	}
	var mostOnNode, mostInZone int
	inZone := map[string]int{}
	for _, n := range field.Fitting {
		members := n.Members(req.Group)
		mostOnNode = max(mostOnNode, members)
		if zone := n.Labels[zoneLabel]; zone != "" {
			inZone[zone] += members
			mostInZone = max(mostInZone, inZone[zone])
		}
	}
	return func(n *node.Node) float64 {
		score := fewerThan(mostOnNode, n.Members(req.Group))
		if zone := n.Labels[zoneLabel]; zone != "" {
			return (1-zoneShare)*score + zoneShare*fewerThan(mostInZone, inZone[zone])
		}
		return score
	}
}

func fewerThan(most, count int) float64 {
	if most == 0 {
		return maxScore
	}
	return maxScore * float64(most-count) / float64(most)
}
