package strategy

import (
	"math"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// TopologySpread returns the priority that spreads a request's group over the values of
// the labels in its Spread, as Kubernetes' soft topology spread constraints do. A node
// that lacks one of the labels scores 0.
func TopologySpread() Priority {
	return Priority{Name: "topology-spread", Tier: Locality, Prepare: topologySpread}
}

func topologySpread(req *node.Request, field Field) Scorer {
	if len(req.Spread) == 0 {
		return nil
	}
	topologies := make([]topology, len(req.Spread))
	for i, key := range req.Spread {
		topologies[i] = survey(key, req.Group, field)
	}
	least, most := math.Inf(1), 0.0
	for _, n := range field.Fitting {
		if crowd, labelled := crowding(topologies, n); labelled {
			least, most = min(least, crowd), max(most, crowd)
		}
	}
	return func(n *node.Node) float64 {
		switch crowd, labelled := crowding(topologies, n); {
		case !labelled:
			return 0
		case most == 0:
			return maxScore
		default:
			return maxScore * (most + least - crowd) / most
		}
	}
}

// A topology divides the nodes into domains by one label.
type topology struct {
	key     string
	members map[string]int // of the group, by domain
	// weight makes a member count for more among many small domains, which would
	// otherwise be drowned out by the sums of a few large ones.
	weight float64
}

// survey counts the members on every node: a zone is no emptier for having full nodes.
func survey(key, group string, field Field) topology {
	t := topology{key: key, members: map[string]int{}}
	for _, n := range field.Fitting {
		if domain := t.domainOf(n); domain != "" {
			t.members[domain] = 0
		}
	}
	t.weight = math.Log(float64(len(t.members) + 2))
	for _, n := range field.All {
		if members := n.Members(group); members > 0 {
			t.members[t.domainOf(n)] += members
		}
	}
	return t
}

func (t topology) domainOf(n *node.Node) string {
	if t.key == "node" {
		return n.Name
	}
	return n.Labels[t.key]
}

// crowding returns the weighted number of members in n's domains, if it is in one of each topology.
func crowding(topologies []topology, n *node.Node) (crowd float64, labelled bool) {
	for _, t := range topologies {
		domain := t.domainOf(n)
		if domain == "" {
			return 0, false
		}
		crowd += t.weight * float64(t.members[domain])
	}
	return crowd, true
}
