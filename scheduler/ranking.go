package scheduler

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A column is one priority's scores in one decision.
type column struct {
	*WeightedPriority
	scores      answers
	tolerance   float64
	worst, best float64 // among the nodes that fit
}

// questionOf returns the key under which a Fleet caches a priority's scores, or "" if it must not. A dry run may
// score by a state that its priority does not keep.
func questionOf(p strategy.Priority, req *node.Request, dryRun bool) string {
	if p.Key == nil || dryRun {
		return ""
	}
	return "score " + strconv.Quote(p.Name) + p.Key(req)
}

// fill scores those of the fitting nodes that have no cached score.
func (c *column) fill(nodes []*node.Node, fitting []place, score strategy.Scorer) error {
	scores, worst, best := c.scores, math.Inf(1), math.Inf(-1)
	for _, at := range fitting {
		if !scores.has(at) {
			value := score(nodes[at])
			if math.IsNaN(value) || math.IsInf(value, 0) {
				return fmt.Errorf("priority %s gave node %s the score %v: want a finite number", c.Name, nodes[at].Name, value)
			}
			scores[at] = value
		}
		// The built-in min and max are several times as slow, as they have to handle NaN.
		if scores[at] < worst {
			worst = scores[at]
		}
		if scores[at] > best {
			best = scores[at]
		}
	}
	c.worst, c.best = worst, best
	return nil
}

// at returns a node's score. One within the priority's tolerance of the best counts as the best.
func (c *column) at(at place) float64 {
	if score := c.scores[at]; score < c.best-c.tolerance {
		return score
	}
	return c.best
}

func (c *column) tellsApart() bool { return c.worst < c.best-c.tolerance }

// A tier is the columns that are added up and compared as one.
type tier []column

func (t tier) total(at place) (sum float64) {
	for i := range t {
		sum += t[i].Weight * t[i].at(at)
	}
	return sum
}

// A ranking orders the nodes that fit. It is valid until its fleet changes.
type ranking struct {
	shown []column // those that a verdict lists
	tiers []tier   // those that tell any nodes apart
}

// newRanking takes over columns, which are in the order of their tiers.
func newRanking(columns []column) (r ranking) {
	r.shown = slices.DeleteFunc(columns, func(c column) bool { return c.Tier != strategy.WeightedSum && !c.tellsApart() })
	for rest := r.shown; len(rest) > 0; {
		size, telling := 0, false
		for ; size < len(rest) && rest[size].Tier == rest[0].Tier; size++ {
			telling = telling || rest[size].tellsApart()
		}
		if telling {
			r.tiers = append(r.tiers, rest[:size])
		}
		rest = rest[size:]
	}
	return r
}

// compare is negative if a ranks before b. The first tier in which they differ decides.
func (r ranking) compare(a, b place) int {
	for _, t := range r.tiers {
		if x, y := t.total(a), t.total(b); x > y {
			return -1
		} else if x < y {
			return +1
		}
	}
	return 0
}

// leaders returns up to limit of the best nodes, in order. Equals are in the order of their turns.
func (r ranking) leaders(fitting []place, turn place, limit int) []place {
	if limit >= len(fitting) {
		return slices.SortedStableFunc(inTurn(fitting, turn), r.compare)
	}
	leaders := make([]place, 0, limit)
	for at := range inTurn(fitting, turn) {
		if len(leaders) < limit {
			leaders = append(leaders, at)
		} else if r.compare(at, leaders[limit-1]) >= 0 {
			continue
		}
		i := len(leaders) - 1
		for ; i > 0 && r.compare(at, leaders[i-1]) < 0; i-- {
			leaders[i] = leaders[i-1]
		}
		leaders[i] = at
	}
	return leaders
}

// inTurn yields ascending places from the first at or after turn, and wraps round.
func inTurn(places []place, turn place) iter.Seq[place] {
	return func(yield func(place) bool) {
		first, _ := slices.BinarySearch(places, turn)
		for i := first; i < first+len(places); i++ {
			wrapped := i
			if i >= len(places) {
				wrapped -= len(places)
			}
			if !yield(places[wrapped]) {
				return
			}
		}
	}
}
