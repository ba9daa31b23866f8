package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// dependency keeps a container with those whose volumes, links or namespaces
// it shares.
func dependency(req *node.Request) []Rule {
	var rules []Rule
	for _, d := range req.Dependencies {
		rules = append(rules, Rule{
			Met:     func(n *node.Node) bool { return n.Holds(d) },
			Explain: says("lacks", "lack", "container "+d.Name),
		})
	}
	return rules
}
