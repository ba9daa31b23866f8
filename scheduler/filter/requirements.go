package filter

import "github.com/shoal-cluster/shoal/scheduler/node"

// requirements enforces the caller's own rules: the transient ones, or the others.
// Those with the same reason become one rule, so that a refusal counts their nodes
// together.
func requirements(transient bool) func(*node.Request) []Rule {
	return func(req *node.Request) []Rule {
		var rules []Rule
		ruleFor := make(map[string]int)
		for _, r := range req.Requirements {
			switch i, seen := ruleFor[r.Unmet]; {
			case r.Transient != transient:
			case seen:
				earlierMet := rules[i].Met
				rules[i].Key = ""
				rules[i].Met = func(n *node.Node) bool { return earlierMet(n) && r.Met(n) }
			default:
				ruleFor[r.Unmet] = len(rules)
				rules = append(rules, Rule{Key: r.Key, Met: r.Met, Explain: func([]*node.Node) string { return r.Unmet }})
			}
		}
		return rules
	}
}
