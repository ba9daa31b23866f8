package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const (
	// maxWeight keeps sums where a float64 still tells the strategies' smallest steps apart.
	maxWeight = 1_000_000
	// tierWeight is the least weight that keeps a priority of the soft or the locality tier out of the weighted sum.
	tierWeight = 1000
)

// A WeightedPriority is a priority and how much it counts in its tier. A built-in one needs only its Name.
type WeightedPriority struct {
	strategy.Priority
	Weight float64 // up to 1,000,000; 0 turns a built-in one off
}

// DefaultPriorities returns the priorities that are on by default. The one named "strategy" stands for the
// strategy in use.
func DefaultPriorities() []WeightedPriority {
	return []WeightedPriority{
		{strategy.Healthiest(), 1},
		{strategy.MemoryPressure(), 1},
		{strategy.SoftExpressions(), 1},
		// The first two are all or nothing, so each outweighs all that follow it in their tier.
		{strategy.PreferredNodes(), 4},
		{strategy.UncontestedPorts(), 2},
		{strategy.TopologySpread(), 1},
		{strategy.GPUPacking(), 1},
		{strategy.Priority{Name: strategySlot}, 1},
	}
}

// builtInPriorities returns the defaults, and with no weight those that a configuration can turn on by name.
func builtInPriorities() []WeightedPriority {
	return append(DefaultPriorities(), []WeightedPriority{
		{strategy.LeastRequested(), 0},
		{strategy.MostRequested(), 0},
		{strategy.BalancedAllocation(), 0},
		{strategy.ImageLocality(), 0},
		{strategy.GroupSpread(), 0},
		{strategy.MeasuredLoad(), 0},
	}...)
}

// overDefaults returns the priorities that are on once the changes are made.
func overDefaults(changes []WeightedPriority, classic bool) ([]WeightedPriority, error) {
	priorities := builtInPriorities()
	for i, p := range priorities {
		if classic && (p.Tier == strategy.Health || p.Tier == strategy.Memory || p.Tier == strategy.StrandedGPUs) {
			priorities[i].Weight = 0
		}
	}
	for at, change := range changes {
		i := slices.IndexFunc(priorities, named(change.Name))
		switch {
		case change.Name == "":
			return nil, errors.New("a priority has no name")
		case slices.ContainsFunc(changes[:at], named(change.Name)):
			return nil, fmt.Errorf("priority %s is given twice", change.Name)
		case !(change.Weight >= 0 && change.Weight <= maxWeight):
			return nil, fmt.Errorf("priority %s has weight %v: want 0 to %d", change.Name, change.Weight, maxWeight)
		case i < 0 && change.Prepare == nil:
			return nil, unknownPriority(change.Name)
		case change.Prepare == nil:
			priorities[i] = priorities[i].withWeight(change.Weight)
			continue
		case change.Name == strategySlot:
			return nil, fmt.Errorf("the name %q only weights the strategy: put one of your own in CustomStrategies", change.Name)
		case change.Weight == 0 && (i < 0 || priorities[i].Weight == 0):
			return nil, fmt.Errorf("priority %s has no weight, and so would do nothing: give it one, such as 1", change.Name)
		case i < 0:
			priorities = append(priorities, change)
		default:
			priorities[i] = change
		}
		if err := checkCustom(change.Priority); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(priorities, func(p WeightedPriority) bool { return p.Weight == 0 }), nil
}

// withWeight returns a built-in priority with the weight that a configuration gives it by name. Such a weight is
// relative to the strategy's 1. So for soft expressions and locality it says what they are traded against:
// a small one against the weighted sum, and a large one against each other.
func (p WeightedPriority) withWeight(weight float64) WeightedPriority {
	switch p.Weight = weight; {
	case p.Tier != strategy.Soft && p.Tier != strategy.Locality:
	case weight < tierWeight:
		p.Tier = strategy.WeightedSum
	case weight == maxWeight && p.Tier == strategy.Soft:
		p.Weight = 1
	default:
		p.Tier, p.Weight = strategy.Locality, weight/tierWeight
	}
	return p
}

// checkCustom fails for a priority or strategy that could not be used.
func checkCustom(p strategy.Priority) error {
	switch {
	case p.Name == "":
		return errors.New("a priority has no name")
	case p.Prepare == nil:
		return fmt.Errorf("priority %s has no Prepare", p.Name)
	case p.Tier != "" && !slices.Contains(strategy.Tiers(), p.Tier):
		return fmt.Errorf("priority %s has the unknown tier %q: choose among %q", p.Name, p.Tier, strategy.Tiers())
	}
	for _, tieBreak := range p.Then {
		if err := checkCustom(tieBreak); err != nil {
			return err
		}
	}
	return nil
}

func named(name string) func(WeightedPriority) bool {
	return func(p WeightedPriority) bool { return p.Name == name }
}

func unknownPriority(name string) error {
	if slices.Contains(strategy.Names(), name) {
		return fmt.Errorf("%s is a strategy: choose it as the strategy, and weight it under the name %q", name, strategySlot)
	}
	var names []string
	for _, p := range builtInPriorities() {
		names = append(names, p.Name)
	}
	return fmt.Errorf("unknown priority %q: choose among %s", name, strings.Join(names, ", "))
}
