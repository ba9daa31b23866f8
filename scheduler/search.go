package scheduler

import (
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// smallestSample is the number of nodes below which a search is not worth cutting short.
const smallestSample = 100

// A search says how far to look for nodes that fit.
type search struct {
	from           place
	wanted         int
	refusalsToKeep int
}

// findings are what a search has found.
type findings struct {
	fitting  []place // in ascending order
	refused  []*node.Node
	examined int
	next     place // where a search for another sample would go on
}

// searchFor returns a search of the whole fleet, or for a sample that begins where the last one ended.
func (s *Scheduler) searchFor(q Query, req *node.Request) search {
	all := len(q.Fleet.nodes)
	sample := max(smallestSample, all*s.percentage/100)
	// A sample could miss the one node that is preferred, or those that extenders were asked about.
	if s.percentage == 0 || sample >= all || hasPreferences(req) || q.Advice != nil && q.Advice.Given() {
		return search{wanted: all, refusalsToKeep: q.verdictsToKeep()}
	}
	return search{from: place(s.cursor.Load() % int64(all)), wanted: sample, refusalsToKeep: q.verdictsToKeep()}
}

func hasPreferences(req *node.Request) bool {
	return len(req.Preferred)+len(req.Spread) > 0 ||
		slices.ContainsFunc(slices.Concat(req.Constraints, req.Affinities, req.Whitelists), node.Expression.Soft)
}

// vetted returns those of the fitting nodes that the extenders have seen. If they have seen none, it readies the
// advice to ask them. While one that they have passed still fits, nodes that fit only since are not worth a call.
func vetted(fleet *Fleet, fitting []place, advice *extender.Advice) (seen []place, mustConsult bool) {
	if !advice.Wanted() || len(fitting) == 0 {
		return fitting, false
	}
	seen = slices.DeleteFunc(slices.Clone(fitting), func(at place) bool { return !advice.Covers(fleet.nodes[at]) })
	if len(seen) == 0 {
		advice.AskAbout(fleet.at(fitting))
	}
	return seen, len(seen) == 0
}
