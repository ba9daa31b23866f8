package placement

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// restrict turns the locality of a container's needs into requirements and preferences for the scheduler.
// It refuses needs that no node could meet, in clearer words than a count of unfit nodes would give. For a
// create that does not wait, that includes needs whose nodes are all down.
func (c *chooser) restrict(order *ledger.Order, located []locality.Located) error {
	order.Requirements = slices.Clip(order.Requirements)
	require := func(unmet string, met func(*node.Node) bool) {
		order.Requirements = append(order.Requirements, node.Requirement{Unmet: unmet, Met: met})
	}
	var fixed []locality.Located // the things that exist, and so hold the container to their nodes
	for _, need := range located {
		switch {
		case need.Strength == locality.Preferred:
			order.Preferred = narrow(order.Preferred, need.On)
		case len(need.On) > 0:
			fixed = append(fixed, need)
		case need.Suits != nil:
			require("could not have "+need.Subject, onEngine(c.engines, need.Suits))
		}
	}
	if len(fixed) == 0 {
		return nil
	}

	common, err := commonNodes(fixed)
	if err != nil {
		return err
	}
	unique := slices.IndexFunc(fixed, func(need locality.Located) bool { return need.Strength == locality.Unique })
	if len(common) > 1 && unique >= 0 {
		// Load and health must not decide which of two volumes of one name a container gets.
		if possible := allowed(c.ledger, &order.Request, common); len(possible) > 1 {
			return fault.Invalid("%s is ambiguous: %s each have one; "+
				"name it with its node, as in NODE/NAME, or add a constraint",
				fixed[unique].Subject, roster.Names(possible))
		}
	}
	if order.Ticket == nil && !slices.ContainsFunc(common, (*engine.Engine).Healthy) {
		rarest := slices.MinFunc(fixed, func(a, b locality.Located) int { return len(a.On) - len(b.On) })
		return roster.Reachable(common[0], rarest.Subject)
	}
	for _, need := range fixed {
		on := idsOf(need.On)
		require("lacked "+need.String(), func(n *node.Node) bool { return on[n.ID] })
	}
	return nil
}

// commonNodes returns the nodes that have all of the things.
func commonNodes(fixed []locality.Located) ([]*engine.Engine, error) {
	common, narrowedBy := slices.Clone(fixed[0].On), fixed[0]
	for _, need := range fixed[1:] {
		on, before := idsOf(need.On), len(common)
		if common = slices.DeleteFunc(common, func(e *engine.Engine) bool { return !on[e.ID] }); len(common) == 0 {
			return nil, fault.Invalid("a container runs on one node, and cannot have both %s and %s: %s",
				narrowedBy, need, need.WayOut)
		}
		if len(common) < before {
			narrowedBy = need
		}
	}
	return common, nil
}

// withWayOut adds to a refusal how to loosen a need that had a part in it.
func withWayOut(err error, located []locality.Located) error {
	i := slices.IndexFunc(located, func(need locality.Located) bool { return need.WayOut != "" && len(need.On) > 0 })
	if i < 0 || !ledger.IsRefusal(err) {
		return err
	}
	return fmt.Errorf("%w; it needs %s: %s", err, located[i], located[i].WayOut)
}

// narrow returns the preferred nodes that are also among the engines. If there are none, the earlier
// preference stands.
func narrow(preferred map[string]bool, engines []*engine.Engine) map[string]bool {
	both := idsOf(engines)
	if len(preferred) > 0 {
		maps.DeleteFunc(both, func(id string, _ bool) bool { return !preferred[id] })
	}
	if len(both) == 0 {
		return preferred
	}
	return both
}

func idsOf(engines []*engine.Engine) map[string]bool {
	ids := make(map[string]bool, len(engines))
	for _, e := range engines {
		ids[e.ID] = true
	}
	return ids
}

// allowed is [ledger.Ledger.Allowed] for engines.
func allowed(l *ledger.Ledger, r *node.Request, engines []*engine.Engine) []*engine.Engine {
	refs := make([]ledger.NodeRef, len(engines))
	for i, e := range engines {
		refs[i] = ledger.NodeRef{ID: e.ID, Name: e.Name()}
	}
	ids := l.Allowed(r, refs)
	return slices.DeleteFunc(slices.Clone(engines), func(e *engine.Engine) bool { return !ids[e.ID] })
}
