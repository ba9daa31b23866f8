package filter

import (
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// containerSlots holds a node to the number of containers in its label
// containerslots. Without a number there, it has no limit.
func containerSlots(*node.Request) []Rule {
	return []Rule{{Key: "a slot", Met: hasFreeSlot, Explain: says("has", "have", "no free container slot")}}
}

func hasFreeSlot(n *node.Node) bool {
	label := n.Labels["containerslots"]
	if label == "" {
		return true // without the error that Atoi would allocate
	}
	slots, err := strconv.Atoi(label)
	return err != nil || n.Containers() < slots
}
