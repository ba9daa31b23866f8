package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A column is one priority's scores in one decision.
type column struct {
	*WeightedPriority
	scores      answers
	worst, best float64 // among the nodes that fit
	// The scores from floor up to par count as par. That is the priority's tolerance.
	floor, par float64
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

// at returns a node's score as it counts.
func (c *column) at(at place) float64 {
	if score := c.scores[at]; score < c.floor || score > c.par {
		return score
	}
	return c.par
}

func (c *column) tellsApart() bool { return c.worst < c.best && (c.worst < c.floor || c.best > c.par) }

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
	fitting []place
	shown   []column // those that a verdict lists
	tiers   []tier   // those that tell any nodes apart
}

// newRanking takes over columns, which are in the order of their tiers.
func newRanking(fitting []place, columns []column, req *node.Request) *ranking {
	r := &ranking{fitting: fitting, shown: make([]column, 0, len(columns))}
	for len(columns) > 0 {
		size, telling := 0, false
		for ; size < len(columns) && columns[size].Tier == columns[0].Tier; size++ {
			c := &columns[size]
			r.tolerate(c, req)
			if telling = telling || c.tellsApart(); c.tellsApart() || c.Tier == strategy.WeightedSum {
				r.shown = append(r.shown, *c)
			}
		}
		if telling {
			r.tiers = append(r.tiers, columns[:size])
		}
		columns = columns[size:]
	}
	return r
}

// tolerate sets which of a column's scores count as equal. They are those near the best among the nodes that lead
// by the tiers so far: a node that has already lost must not set the standard for the others.
func (r *ranking) tolerate(c *column, req *node.Request) {
	c.floor, c.par = c.best, c.best
	if c.Tolerance == nil {
		return
	}
	tolerance := c.Tolerance(req)
	if tolerance > 0 && len(r.tiers) > 0 {
		c.par = c.scores[slices.MinFunc(r.fitting, func(a, b place) int {
			return cmp.Or(r.compare(a, b), cmp.Compare(c.scores[b], c.scores[a]))
		})]
	}
	c.floor = c.par - tolerance
}

// compare is negative if a ranks before b. The first tier in which they differ decides.
func (r *ranking) compare(a, b place) int {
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
func (r *ranking) leaders(turn place, limit int) []place {
	if limit >= len(r.fitting) {
		return slices.SortedStableFunc(inTurn(r.fitting, turn), r.compare)
	}
	leaders := make([]place, 0, limit)
	for at := range inTurn(r.fitting, turn) {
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
