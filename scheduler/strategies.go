package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// strategySlot is the name under which the strategy is weighted, whichever it is.
const strategySlot = "strategy"

// strategies are the priorities that can be chosen as the main one.
type strategies []strategy.Priority

// withCustom returns the built-in strategies and the custom ones.
func withCustom(custom []strategy.Priority, classic bool) (all strategies, err error) {
	byName := strategy.ByName
	if classic {
		byName = strategy.Classic
	}
	for _, name := range strategy.Names() {
		builtIn, _ := byName(name)
		all = append(all, builtIn)
	}
	for at, p := range custom {
		sameName := func(other strategy.Priority) bool { return other.Name == p.Name }
		if err := checkCustom(p); err != nil {
			return nil, err
		} else if slices.ContainsFunc(custom[:at], sameName) {
			return nil, fmt.Errorf("strategy %s is given twice", p.Name)
		}
		all = append(slices.DeleteFunc(all, sameName), p)
	}
	return all, nil
}

func (all strategies) named(name string) (strategy.Priority, error) {
	var names []string
	for _, p := range all {
		if p.Name == strategy.Canonical(name) {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return strategy.Priority{}, fmt.Errorf("unknown strategy %q: choose one of %s", name, strings.Join(names, ", "))
}

// prioritiesFor returns all that ranks req, in the order of the tiers.
func (s *Scheduler) prioritiesFor(req *node.Request, extenders []extender.Priority) ([]WeightedPriority, error) {
	if ready, found := s.lineups[req.Strategy]; found && len(extenders) == 0 {
		return ready, nil
	}
	return s.lineup(req.Strategy, extenders)
}

// lineup works prioritiesFor out. A strategy that a request has asked for counts even if the configuration turns
// strategies off.
func (s *Scheduler) lineup(asked string, extenders []extender.Priority) ([]WeightedPriority, error) {
	main, err := s.strategies.named(cmp.Or(asked, s.strategy))
	if err != nil {
		return nil, err
	}
	all := slices.Clone(s.priorities)
	slot := slices.IndexFunc(all, named(strategySlot))
	if slot >= 0 {
		all[slot].Priority = main
	} else if asked != "" {
		all = append(all, WeightedPriority{main, 1})
	}
	// GPU packing leaves few ties, and so would overrule what a user has chosen in place of spread and binpack.
	usual := (slot >= 0 || asked != "") && (main.Name == "spread" || main.Name == "binpack") && len(extenders) == 0
	if !usual && !s.alwaysPacksGPUs {
		all = slices.DeleteFunc(all, named(strategy.GPUPackingName))
	}
	for _, e := range extenders {
		all = append(all, WeightedPriority(e))
	}
	for i := 0; i < len(all); i++ { // The list grows as it is read.
		all[i].Tier = cmp.Or(all[i].Tier, strategy.WeightedSum)
		for _, then := range all[i].Then {
			then.Tier = cmp.Or(then.Tier, strategy.TieBreak)
			all = append(all, WeightedPriority{then, 1})
		}
	}
	slices.SortStableFunc(all, byTier)
	return all, nil
}

func byTier(a, b WeightedPriority) int {
	order := strategy.Tiers()
	return slices.Index(order, a.Tier) - slices.Index(order, b.Tier)
}
