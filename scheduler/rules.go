package scheduler

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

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

// rulesFor returns the filters' rules for req, followed by the extenders' objections.
func (s *Scheduler) rulesFor(req *node.Request, objections []filter.Rule) []rule {
	rules := make([]rule, 0, len(s.filters))
	for _, f := range s.filters {
		for _, r := range f.Rules(req) {
			if r.Met == nil {
				r = faultyRule(f.Name)
			}
			rules = append(rules, rule{Rule: r, filterName: f.Name})
		}
	}
	for _, r := range objections {
		rules = append(rules, rule{Rule: r, filterName: extender.FilterName})
	}
	return rules
}

// faultyRule stands in for a rule that tests nothing. It refuses every node, since the filter was meant to guard them.
func faultyRule(filterName string) filter.Rule {
	return filter.Rule{
		Met: func(*node.Node) bool { return false },
		Explain: func([]*node.Node) string {
			return "could not be checked, as a rule of the filter " + filterName + " has no Met"
		},
	}
}

// explain says why the rule refused the nodes. A rule with no words of its own goes by the name of its filter.
func (r rule) explain(refused []*node.Node) string {
	if r.Explain == nil {
		return "failed the filter " + r.filterName
	}
	return r.Explain(refused)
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

// firstUnmet returns the index of the first rule that refuses n, or -1.
func firstUnmet(rules []rule, n *node.Node) int {
	for i := range rules {
		if !rules[i].Met(n) {
			return i
		}
	}
	return -1
}
