package strategy

import (
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Spread and binpack weigh a node in whole numbers, as Classic Swarm does, so
// that nodes within a percent of each other tie and their containers decide.
const (
	maxUsage     = 200 // 100 for CPU and 100 for memory
	healthFactor = 10  // so that one failed call outweighs any usage
	maxWeight    = maxUsage + 100*healthFactor

	maxContainers = 1_000_000 // more than a node will ever have
)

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

// containers returns how many containers n has, up to maxContainers.
func containers(n *node.Node) int { return min(n.Containers(), maxContainers) }

// score folds a weight, up to maxWeight, and a tie-break, up to maxContainers,
// into one number. No tie-break makes up for one step of weight.
func score(weight, tieBreak int) float64 {
	const steps = (maxWeight + 1) * (maxContainers + 1)
	return float64(weight*(maxContainers+1)+tieBreak) * (float64(maxScore) / steps)
}

// byResources is the key of a priority that depends only on what a request reserves.
func byResources(req *node.Request) string {
	return strconv.FormatInt(req.Resources.NanoCPUs, 10) + " " + strconv.FormatInt(req.Resources.Memory, 10)
}
