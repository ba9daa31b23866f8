package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// hardExpressions makes a rule of each expression but the soft ones, which
// rank nodes and refuse none.
func hardExpressions(kind string, expressions []node.Expression, meets func(*node.Node, node.Expression) bool) []Rule {
	var rules []Rule
	for _, e := range expressions {
		if e.Soft() {
			continue
		}
		rules = append(rules, Rule{
			Key:     e.String(),
			Met:     func(n *node.Node) bool { return meets(n, e) },
			Explain: says("fails", "fail", kind+" "+e.String()),
		})
	}
	return rules
}
