package filter

import (
	"path"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// platform wants a node that can run the container's operating system,
// architecture and variant.
func platform(req *node.Request) []Rule {
	want := req.Platform
	if want == (node.Platform{}) {
		return nil
	}
	suits := func(p node.Platform) bool { return p.Runs(want) }
	return []Rule{{
		Key: want.OS + "/" + want.Architecture + "/" + want.Variant,
		Met: func(n *node.Node) bool { return slices.ContainsFunc(n.Platforms, suits) },
		Explain: func([]*node.Node) string {
			return "cannot run platform " + path.Join(want.OS, want.Architecture, want.Variant)
		},
	}}
}
