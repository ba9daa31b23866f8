package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// Classic Swarm weighs a node in whole numbers, so that nodes within a percent of each other tie and their
// containers decide.
const (
	maxUsage     = 200 // 100 for CPU and 100 for memory
	healthFactor = 10  // so that one failed call outweighs any usage
	fullHealth   = 100
)

// Classic is [ByName] for the strategies as Classic Swarm had them. Its spread and binpack count health, go by
// reservations alone, and break ties by the number of containers, exited ones included.
func Classic(name string) (Priority, error) {
	p, err := ByName(name)
	var merit func(usage int) int
	switch all := (*node.Node).Containers; p.Name {
	case "spread":
		merit, p.Then = func(usage int) int { return maxUsage - usage }, []Priority{byCount("fewest-containers", -1, all)}
	case "binpack":
		merit, p.Then = func(usage int) int { return usage }, []Priority{byCount("most-containers", +1, all)}
	default:
		return p, err
	}
	p.Tolerance, p.Prepare = nil, func(req *node.Request, _ Field) Scorer {
		return func(n *node.Node) float64 { return classicScore(n.Health, float64(merit(usage(n, req.Resources)))) }
	}
	return p, nil
}

// classicScore scales Classic Swarm's weight to a score. merit is from 0 to maxUsage. It spans the top 17 points
// of a healthy node's 100, which is what the weights of other priorities are set against.
func classicScore(health int, merit float64) float64 {
	return maxScore * (float64(healthFactor*health) + merit) / (healthFactor*fullHealth + maxUsage)
}

// usage returns the percent of CPU plus the percent of memory that n would
// have reserved after granting want.
func usage(n *node.Node, want node.Resources) int {
	reserved := n.Reserved()
	return percentUsed(want.NanoCPUs, reserved.NanoCPUs, n.Capacity.NanoCPUs) +
		percentUsed(want.Memory, reserved.Memory, n.Capacity.Memory)
}

// percentUsed is the same for every node if the resource is not wanted, which
// takes that resource out of the ranking.
func percentUsed(want, reserved, capacity int64) int {
	if want <= 0 || want >= capacity-reserved || capacity <= 0 {
		return 100
	}
	return int((reserved + want) * 100 / capacity)
}

// byCount returns a priority that scores a count of containers, times sign.
func byCount(name string, sign int, count func(*node.Node) int) Priority {
	return Priority{Name: name, Key: byNodeAlone, Prepare: func(*node.Request, Field) Scorer {
		return func(n *node.Node) float64 { return float64(sign * count(n)) }
	}}
}
