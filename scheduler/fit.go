package scheduler

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// smallestSample is the number of nodes below which a search is not worth cutting short.
const smallestSample = 100

// A rule remembers which filter it came from.
type rule struct {
	filter.Rule
	filterName string
}

// chooseFilters puts the transient ones last, so that a node's first refusal is the one
// worth reading: freeing memory will not help a node in the wrong zone.
func chooseFilters(names []string, custom []filter.Filter) ([]filter.Filter, error) {
	builtIn, err := filter.Select(names)
	if err != nil {
		return nil, err
	}
	var lasting, transient []filter.Filter
	for _, f := range slices.Concat(builtIn, custom) {
		switch {
		case f.Rules == nil:
			return nil, fmt.Errorf("filter %q has no Rules", f.Name)
		case f.Transient:
			transient = append(transient, f)
		default:
			lasting = append(lasting, f)
		}
	}
	return slices.Concat(lasting, transient), nil
}

func (s *Scheduler) rulesFor(req *node.Request) []rule {
	rules := make([]rule, 0, len(s.filters))
	for _, f := range s.filters {
		for _, r := range f.Rules(req) {
			rules = append(rules, rule{Rule: r, filterName: f.Name})
		}
	}
	return rules
}

// findNodesThatFit collects the nodes that meet every rule, or a sample of them. Each
// search for a sample goes on from where the last one stopped.
func (r *round) findNodesThatFit() {
	total, wanted, place := len(r.nodes), r.nodesToFind(), 0
	if wanted < total {
		place = int(r.scheduler.cursor.Load()) % total
	}
	keyed, others, question := splitByKey(r.rules)
	remembered := r.fleet.recall(r.scheduler, question)
	fitting, places, examined := r.fitting, r.places, 0
	for ; examined < total && len(fitting) < wanted; examined++ {
		n := r.nodes[place]
		unmet, known := remembered.at(place)
		if !known {
			unmet = remembered.note(place, float64(firstUnmet(keyed, n)+1))
		}
		if unmet == 0 && firstUnmet(others, n) < 0 {
			fitting, places = append(fitting, n), append(places, place)
		} else {
			r.noteRefused(n)
		}
		if place++; place == total {
			place = 0
		}
	}
	r.fitting, r.places, r.examined = fitting, places, examined
	if wanted < total && !r.DryRun {
		r.scheduler.cursor.Store(int64(place))
	}
}

// splitByKey separates the rules whose verdicts can be cached from the others. question is their cache key.
func splitByKey(rules []rule) (keyed, others []rule, question string) {
	keyed = make([]rule, 0, len(rules))
	words := append(make([]byte, 0, 256), "fit "...)
	for _, r := range rules {
		if r.Key == "" {
			others = append(others, r)
			continue
		}
		keyed, words = append(keyed, r), strconv.AppendQuote(strconv.AppendQuote(words, r.filterName), r.Key)
	}
	return keyed, others, string(words)
}

func (r *round) nodesToFind() int {
	// A sample could miss the one node that is preferred, or those that extenders were asked about.
	if r.scheduler.percentage == 0 || hasPreferences(r.req) || r.advice.given() {
		return len(r.nodes)
	}
	return max(smallestSample, len(r.nodes)*r.scheduler.percentage/100)
}

func hasPreferences(req *node.Request) bool {
	return len(req.Preferred)+len(req.Spread) > 0 ||
		slices.ContainsFunc(slices.Concat(req.Constraints, req.Affinities, req.Whitelists), node.Expression.Soft)
}

func (r *round) noteRefused(n *node.Node) {
	if r.DryRun || len(r.refused) < keptVerdicts {
		r.refused = append(r.refused, n)
	}
}

// firstUnmet returns the index of the first rule that refuses n, or -1.
func firstUnmet(rules []rule, n *node.Node) int {
	for i := range rules {
		if !rules[i].Met(n) {
			return i
		}
	}
	return -1
}
