package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// SoftExpressions returns the priority that scores a node by the share of the
// request's soft constraints, affinities and whitelists that it meets.
func SoftExpressions() Priority {
	return Priority{Name: "soft-expressions", Tier: Soft, Prepare: softExpressions}
}

func softExpressions(req *node.Request, _ Field) Scorer {
	var wishes []func(*node.Node) bool
	collect := func(expressions []node.Expression, meets func(*node.Node, node.Expression) bool) {
		for _, e := range expressions {
			if e.Soft() {
				wishes = append(wishes, func(n *node.Node) bool { return meets(n, e) })
			}
		}
	}
	collect(req.Constraints, (*node.Node).MeetsConstraint)
	collect(req.Affinities, (*node.Node).MeetsAffinity)
	collect(req.Whitelists, (*node.Node).MeetsWhitelist)
	if len(wishes) == 0 {
		return nil
	}

	return func(n *node.Node) float64 {
		met := 0
		for _, isMet := range wishes {
			if isMet(n) {
				met++
			}
		}
		return float64(maxScore*met) / float64(len(wishes))
	}
}
