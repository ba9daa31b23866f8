package cluster

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// honour adds a container's ties to its request. It refuses those that no node
// could meet, now or later, in words that a count of unfit nodes would not give. Unless
// the request is patient, that includes those to a node that is down.
func (c *Cluster) honour(req *node.Request, located []locality.Located, patient bool) error {
	req.Requirements = slices.Clip(req.Requirements)
	var binding []locality.Located
	for _, t := range located {
		switch {
		case t.Strength == locality.Preferred:
			req.Preferred = narrow(req.Preferred, t.On)
		case len(t.On) > 0:
			binding = append(binding, t)
		case t.Suits != nil:
			req.Requirements = append(req.Requirements, node.Requirement{Unmet: "could not have " + t.Subject, Met: func(n *node.Node) bool {
				e := c.engines.ByID(n.ID)
				return e != nil && t.Suits(e)
			}})
		}
	}
	if len(binding) == 0 {
		return nil
	}

	common, err := commonNodes(binding)
	if err != nil {
		return err
	}
	if len(common) > 1 {
		if i := slices.IndexFunc(binding, func(t locality.Located) bool { return t.Strength == locality.Unique }); i >= 0 {
			// Load and health must not decide which of two volumes a container gets.
			if allowed := c.ledger.allowed(req, common); len(allowed) > 1 {
				return fault.Invalid("%s is ambiguous: %s each have one; name it with its node, as in NODE/NAME, or add a constraint",
					binding[i].Subject, roster.Names(allowed))
			}
		}
	}
	if !patient && !slices.ContainsFunc(common, (*engine.Engine).Healthy) {
		return roster.Reachable(common[0], narrowest(binding).Subject)
	}
	for _, t := range binding {
		on := idsOf(t.On)
		req.Requirements = append(req.Requirements, node.Requirement{Unmet: "lacked " + whereIs(t), Met: func(n *node.Node) bool { return on[n.ID] }})
	}
	return nil
}

// commonNodes returns the nodes that have all of the things.
func commonNodes(binding []locality.Located) ([]*engine.Engine, error) {
	common, narrowedBy := slices.Clone(binding[0].On), binding[0]
	for _, t := range binding[1:] {
		on, before := idsOf(t.On), len(common)
		if common = slices.DeleteFunc(common, func(e *engine.Engine) bool { return !on[e.ID] }); len(common) == 0 {
			return nil, fault.Invalid("a container runs on one node, and cannot have both %s and %s: %s", whereIs(narrowedBy), whereIs(t), t.WayOut)
		}
		if len(common) < before {
			narrowedBy = t
		}
	}
	return common, nil
}

func narrowest(binding []locality.Located) locality.Located {
	return slices.MinFunc(binding, func(a, b locality.Located) int { return len(a.On) - len(b.On) })
}

func whereIs(t locality.Located) string {
	return fmt.Sprintf("%s (on %s)", t.Subject, roster.Names(t.On))
}

// withWayOut adds to a refusal how to loosen a tie that had a part in it.
func withWayOut(err error, located []locality.Located) error {
	if isRefusal(err) {
		for _, t := range located {
			if t.WayOut != "" && len(t.On) > 0 {
				return fmt.Errorf("%w; it needs %s: %s", err, whereIs(t), t.WayOut)
			}
		}
	}
	return err
}

// narrow returns the preferred nodes that are also among the engines. Where the
// two disagree, the earlier preference stands.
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
