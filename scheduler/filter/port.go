package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// port wants every host port to be free. Each has a rule of its own, so that a
// refusal can name it.
func port(req *node.Request) []Rule {
	var rules []Rule
	for _, binding := range req.Bindings() {
		rules = append(rules, Rule{
			Met: func(n *node.Node) bool { return n.CanBind(binding) },
			Explain: func(refused []*node.Node) string {
				return agree(refused, "has", "have") + " port " + binding.String() + " in use"
			},
		})
	}
	return rules
}
