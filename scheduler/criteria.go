package scheduler

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// smallestSample is the number of nodes below which a search is not worth cutting short.
	smallestSample = 100
	// keptVerdicts is how many fitting nodes a decision reports on, and how many refused ones.
	keptVerdicts = 5
)

// criteria are what a scheduler's configuration comes to for one query.
type criteria struct {
	req        *node.Request // without what the filters that are off would check
	advice     *extender.Advice
	rules      []rule
	priorities []WeightedPriority // in the order of their tiers

	nodesToFind, verdictsToKeep int
	dryRun                      bool
}

// criteriaFor also readies the query's fleet and advice for s.
func (s *Scheduler) criteriaFor(q Query) (c criteria, err error) {
	if q.Advice == nil && s.HasExtenders() {
		return c, errors.New("the query has no Advice, which a scheduler with extenders needs")
	}
	all := len(q.Fleet.nodes)
	c = criteria{
		req: s.withoutUnenforced(q.Request), advice: cmp.Or(q.Advice, new(extender.Advice)),
		nodesToFind: all, verdictsToKeep: keptVerdicts, dryRun: q.DryRun,
	}
	q.Fleet.cacheFor(s)
	c.advice.Begin(q.Request, s.extenders)
	// A sample could miss the one node that is preferred, or those that extenders were asked about.
	if s.percentage > 0 && !hasPreferences(c.req) && !c.advice.Given() {
		c.nodesToFind = min(max(smallestSample, all*s.percentage/100), all)
	}
	if q.DryRun {
		c.verdictsToKeep = all
	}
	c.rules = s.rulesFor(c.req, c.advice.Rules())
	c.priorities, err = s.prioritiesFor(c.req, c.advice.Priorities())
	return c, err
}

func hasPreferences(req *node.Request) bool {
	return len(req.Preferred)+len(req.Spread) > 0 ||
		slices.ContainsFunc(slices.Concat(req.Constraints, req.Affinities, req.Whitelists), node.Expression.Soft)
}

// questionOf returns the key under which a Fleet caches the i'th priority's scores, or "" if it must not. A dry run
// may score by a state that its priority does not keep. A name alone would not do, as two tie-breaks may share one.
func (c criteria) questionOf(i int) string {
	p := &c.priorities[i]
	if p.Key == nil || c.dryRun {
		return ""
	}
	return "score " + c.req.Strategy + "\x00" + strconv.Itoa(i) + p.Name + "\x00" + p.Key(c.req)
}
