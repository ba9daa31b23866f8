package filter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// hasGPUs sets the nodes that have no GPU apart from those whose GPUs are busy.
func hasGPUs(req *node.Request) []Rule {
	if !req.GPUs.Any() {
		return nil
	}
	met := func(n *node.Node) bool { return len(n.GPUs) > 0 }
	return []Rule{{Key: "any", Met: met, Explain: says("has", "have", "no GPU")}}
}

// hasFreeGPUs wants devices that no other container holds.
func hasFreeGPUs(req *node.Request) []Rule {
	want := req.GPUs
	if !want.Any() {
		return nil
	}
	return []Rule{{
		Key: fmt.Sprintf("free %t %d %q", want.All, want.Count, want.IDs),
		Met: func(n *node.Node) bool { return n.CanGrant(want) },
		Explain: func(refused []*node.Node) string {
			free := most(func(n *node.Node) int64 { return int64(n.FreeGPUs()) }, refused)
			return shortage(refused, "free GPUs", describeGPUs(want), strconv.FormatInt(free, 10))
		},
	}}
}

func describeGPUs(want node.GPUs) string {
	switch devices := "device " + strings.Join(want.IDs, ","); {
	case want.All:
		return "all"
	case len(want.IDs) == 0:
		return strconv.Itoa(want.Count)
	case want.Count == 0:
		return devices
	default:
		return fmt.Sprintf("%s and %d more", devices, want.Count)
	}
}
