package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// availability refuses the nodes that an operator has taken out of use, and those that
// fail to run containers.
func availability(req *node.Request) []Rule {
	if req.AllowFailing {
		return availabilityRules[:1:1]
	}
	return availabilityRules[:]
}

var availabilityRules = [...]Rule{
	{Key: "open", Met: func(n *node.Node) bool { return !n.Cordoned }, Explain: says("is", "are", "paused or drained")},
	{
		Key:     "working",
		Met:     func(n *node.Node) bool { return !n.Failing },
		Explain: says("is", "are", "failing to run containers (see docker info)"),
	},
}
