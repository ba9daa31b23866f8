// Package scheduler chooses the node for a container: filters find the nodes
// that fit, weighted priorities and extenders score them, and the highest total wins.
//
// It only decides. It takes no locks, changes no node and does no I/O but to ask its
// extenders, so the caller must add the container to the chosen node before the next
// decision. A caller that shares its nodes between goroutines uses an [Attempt].
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// Config chooses a Scheduler's policies. The zero value gives the defaults.
type Config struct {
	Strategy string   // one of [strategy.Names]; empty means spread
	Filters  []string // some of [filter.Names]; nil means all
	// CustomFilters are always enforced.
	CustomFilters []filter.Filter

	// Priorities are laid over [DefaultPriorities]: one with the name of a default
	// changes that one's weight, and any other is added.
	Priorities []WeightedPriority
	Extenders  []Extender

	// PercentageOfNodesToScore ends the search once that share of the nodes, and at
	// least 100, have been found to fit. Zero means all. A request that prefers some
	// nodes to others, or is to be spread, always sees them all.
	PercentageOfNodesToScore int
}

// A Scheduler places containers. It is safe for concurrent use.
type Scheduler struct {
	strategy    string
	strategies  map[string]strategy.Priority // by name
	filterNames []string
	filters     []filter.Filter
	priorities  []WeightedPriority
	extenders   []*extender
	percentage  int

	// turn is the place in the list of nodes that wins the next
	// tie if it can. Counting ties instead would starve some nodes: the tied set changes
	// with each placement, often in step with the count.
	turn atomic.Int64
	// cursor is where the next search for a sample begins.
	cursor atomic.Int64
}

// New returns a Scheduler, or an error that names what is wrong with config.
func New(config Config) (*Scheduler, error) {
	main, err := strategy.ByName(cmp.Or(config.Strategy, "spread"))
	if err != nil {
		return nil, err
	}
	s := &Scheduler{
		strategy:    main.Name,
		strategies:  map[string]strategy.Priority{},
		filterNames: filter.Names(),
		percentage:  config.PercentageOfNodesToScore,
	}
	for _, name := range strategy.Names() {
		s.strategies[name], _ = strategy.ByName(name)
	}
	if s.percentage < 0 || s.percentage > 100 {
		return nil, fmt.Errorf("the percentage of nodes to score is %d: want 0 to 100", s.percentage)
	}
	if config.Filters != nil {
		s.filterNames = distinct(config.Filters)
	}
	if s.filters, err = chooseFilters(s.filterNames, config.CustomFilters); err != nil {
		return nil, err
	}
	if s.priorities, err = overDefaults(config.Priorities); err != nil {
		return nil, err
	}
	for _, settings := range config.Extenders {
		e, err := newExtender(settings)
		if err != nil {
			return nil, err
		}
		s.extenders = append(s.extenders, e)
	}
	return s, nil
}

// Strategy returns the name of the main priority.
func (s *Scheduler) Strategy() string { return s.strategy }

// Filters returns the names of the optional filters that are on.
func (s *Scheduler) Filters() []string { return slices.Clone(s.filterNames) }

// Priorities returns the priorities that are on.
func (s *Scheduler) Priorities() []WeightedPriority { return slices.Clone(s.priorities) }

// HasExtenders reports whether a decision may involve I/O.
func (s *Scheduler) HasExtenders() bool { return len(s.extenders) > 0 }

// Schedule decides where req goes. If no node fits, the error is a [*FitError].
// Equally good nodes take turns, provided that nodes keeps its order from call
// to call. Neither req nor the nodes may change until Schedule returns.
func (s *Scheduler) Schedule(ctx context.Context, req *node.Request, nodes []*node.Node) (*Decision, error) {
	attempt := s.NewAttempt()
	for {
		decision, err := attempt.Decide(req, nodes)
		if !errors.Is(err, ErrMustConsult) {
			return decision, err
		}
		if err := attempt.Consult(ctx); err != nil {
			return nil, err
		}
	}
}

// withoutUnenforced drops what only a filter that is off would look at, so
// that the priorities ignore it too.
func (s *Scheduler) withoutUnenforced(req *node.Request) *node.Request {
	enforced := *req
	if !slices.Contains(s.filterNames, "constraint") {
		enforced.Constraints = nil
	}
	if !slices.Contains(s.filterNames, "affinity") {
		enforced.Affinities = nil
	}
	if !slices.Contains(s.filterNames, "whitelist") {
		enforced.Whitelists = nil
	}
	if !slices.Contains(s.filterNames, "port") {
		enforced.Ports = nil
	}
	return &enforced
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
