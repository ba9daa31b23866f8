package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// Config chooses a Scheduler's policies. The zero value gives the defaults.
type Config struct {
	Strategy string // one of [strategy.Names], or of CustomStrategies; empty means spread
	// CustomStrategies can be chosen by name, here or by a request. One with the name of a built-in takes its place.
	CustomStrategies []strategy.Priority

	Filters []string // some of [filter.Names]; nil means all
	// CustomFilters are always enforced.
	CustomFilters []filter.Filter

	// Priorities are laid over [DefaultPriorities]: one with the name of a default
	// changes that one's weight, and any other is added.
	Priorities []WeightedPriority
	Extenders  []extender.Config

	// Classic ranks as Classic Swarm did: by [strategy.Classic], with no tiers for health, memory or GPUs.
	Classic bool

	// PercentageOfNodesToScore ends the search once that share of the nodes, and at
	// least 100, have been found to fit. Zero means all. A request that prefers some
	// nodes to others, or is to be spread, always sees them all.
	PercentageOfNodesToScore int
}

// A Scheduler places containers. It is safe for concurrent use.
type Scheduler struct {
	strategy    string
	strategies  strategies
	filterNames []string
	filters     []filter.Filter
	priorities  []WeightedPriority
	// alwaysPacksGPUs is set if the configuration names GPU packing.
	alwaysPacksGPUs bool
	// lineups has all that ranks a request that names a strategy, or under "" one that does not.
	lineups    map[string][]WeightedPriority
	extenders  []*extender.Extender
	percentage int

	// turn is the place in the list of nodes that wins the next
	// tie if it can. Counting ties instead would starve some nodes: the tied set changes
	// with each placement, often in step with the count.
	turn atomic.Int64
	// cursor is where the next search for a sample begins.
	cursor atomic.Int64
}

// New returns a Scheduler, or an error that names what is wrong with config.
func New(config Config) (s *Scheduler, err error) {
	s = &Scheduler{filterNames: filter.Names(), percentage: config.PercentageOfNodesToScore}
	if s.percentage < 0 || s.percentage > 100 {
		return nil, fmt.Errorf("the percentage of nodes to score is %d: want 0 to 100", s.percentage)
	}
	if config.Filters != nil {
		s.filterNames = distinct(config.Filters)
	}
	if s.filters, err = chooseFilters(s.filterNames, config.CustomFilters); err != nil {
		return nil, err
	}
	if s.priorities, err = overDefaults(config.Priorities, config.Classic); err != nil {
		return nil, err
	}
	if s.strategies, err = withCustom(config.CustomStrategies, config.Classic); err != nil {
		return nil, err
	}
	main, err := s.strategies.named(cmp.Or(config.Strategy, "spread"))
	if err != nil {
		if s.Uses(config.Strategy) {
			err = fmt.Errorf("%s is a priority: to choose it as the strategy, put it in CustomStrategies", config.Strategy)
		}
		return nil, err
	}
	s.strategy, s.lineups = main.Name, map[string][]WeightedPriority{}
	s.alwaysPacksGPUs = slices.ContainsFunc(config.Priorities, named(strategy.GPUPackingName))
	s.lineups[""], _ = s.lineup("", nil)
	for _, p := range s.strategies {
		s.lineups[p.Name], _ = s.lineup(p.Name, nil)
	}
	for _, settings := range config.Extenders {
		e, err := extender.New(settings)
		if err != nil {
			return nil, err
		}
		s.extenders = append(s.extenders, e)
	}
	return s, nil
}

// Strategy returns the name of the strategy that places a request that names none.
func (s *Scheduler) Strategy() string { return s.strategy }

// Filters returns the names of the optional filters that are on.
func (s *Scheduler) Filters() []string { return slices.Clone(s.filterNames) }

// Priorities returns the priorities that are on.
func (s *Scheduler) Priorities() []WeightedPriority { return slices.Clone(s.priorities) }

// Uses reports whether the priority with a name is on.
func (s *Scheduler) Uses(priority string) bool {
	return slices.ContainsFunc(s.priorities, named(priority))
}

// HasExtenders reports whether a decision may involve I/O.
func (s *Scheduler) HasExtenders() bool { return len(s.extenders) > 0 }

// Observe tells the priorities that learn from requests about one. A caller of [Scheduler.Decide] calls it once for
// each container that is really wanted, after the first decision on it, and even if no node fits.
func (s *Scheduler) Observe(req *node.Request) {
	for _, p := range s.priorities {
		observe(p.Priority, req)
	}
	for _, p := range s.strategies {
		observe(p, req)
	}
}

func observe(p strategy.Priority, req *node.Request) {
	if p.Observe != nil {
		p.Observe(req)
	}
	for _, then := range p.Then {
		observe(then, req)
	}
}

func distinct(names []string) []string {
	var kept []string
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}
