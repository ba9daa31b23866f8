package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// strategySlot is the name under which the strategy is weighted, whichever it is.
const strategySlot = "strategy"

// maxWeight keeps totals where a float64 still tells the strategies' smallest steps apart.
const maxWeight = 1_000_000

// A WeightedPriority is a priority and how much it counts. A built-in one needs only its Name.
type WeightedPriority struct {
	strategy.Priority
	Weight float64 // up to 1,000,000; 0 turns it off
}

// DefaultPriorities returns every built-in priority with its default weight, which for
// some is 0. The one named "strategy" stands for the strategy in use.
func DefaultPriorities() []WeightedPriority {
	// The weights set an order of precedence: the smallest difference that one
	// priority usually makes outweighs all that those below it can.
	return []WeightedPriority{
		{strategy.SoftExpressions(), maxWeight}, // one expression in 100 is worth 1,000,000
		{strategy.PreferredNodes(), 4000},       // all or nothing, so worth 400,000
		{strategy.UncontestedPorts(), 2000},     // all or nothing, so worth 200,000
		{strategy.TopologySpread(), 1000},       // one member in 1,000 is worth 100
		{strategy.Priority{Name: strategySlot}, 1},
		{strategy.LeastRequested(), 0},
		{strategy.MostRequested(), 0},
		{strategy.BalancedAllocation(), 0},
		{strategy.ImageLocality(), 0},
		{strategy.GroupSpread(), 0},
		{strategy.MeasuredLoad(), 0},
	}
}

// overDefaults returns the priorities that are on once the changes are made.
func overDefaults(changes []WeightedPriority) ([]WeightedPriority, error) {
	priorities := DefaultPriorities()
	for at, change := range changes {
		sameName := func(p WeightedPriority) bool { return p.Name == change.Name }
		switch i := slices.IndexFunc(priorities, sameName); {
		case change.Name == "":
			return nil, errors.New("a priority has no name")
		case slices.ContainsFunc(changes[:at], sameName):
			return nil, fmt.Errorf("priority %s is given twice", change.Name)
		case !validWeight(change.Weight):
			return nil, fmt.Errorf("priority %s has weight %v: want 0 to %d", change.Name, change.Weight, maxWeight)
		case i >= 0 && change.Prepare == nil:
			priorities[i].Weight = change.Weight
		case i >= 0:
			priorities[i] = change
		case change.Prepare != nil:
			priorities = append(priorities, change)
		default:
			return nil, unknownPriority(change.Name)
		}
	}
	return slices.DeleteFunc(priorities, func(p WeightedPriority) bool { return p.Weight == 0 }), nil
}

func validWeight(weight float64) bool { return weight >= 0 && weight <= maxWeight }

func unknownPriority(name string) error {
	if slices.Contains(strategy.Names(), name) {
		return fmt.Errorf("%s is a strategy: choose it as the strategy, and weight it under the name %q", name, strategySlot)
	}
	var names []string
	for _, p := range DefaultPriorities() {
		names = append(names, p.Name)
	}
	return fmt.Errorf("unknown priority %q: choose among %s", name, strings.Join(names, ", "))
}

// mainPriority returns the strategy that places req.
func (s *Scheduler) mainPriority(req *node.Request) (strategy.Priority, error) {
	if req.Strategy == "" {
		return s.strategies[s.strategy], nil
	}
	chosen, err := strategy.ByName(req.Strategy)
	return s.strategies[chosen.Name], err
}
