package scheduler

import (
	"slices"
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// A column is one priority's or extender's part in a decision.
type column struct {
	name   string
	weight float64
	score  strategy.Scorer
	// question is the key under which a Fleet caches the scores, or empty if they cannot be cached.
	question string
}

// prioritizeNodes gives each fitting node its scores and their weighted total.
func (r *round) prioritizeNodes(main strategy.Priority) {
	priorities := r.scheduler.priorities
	isStrategy := func(p WeightedPriority) bool { return p.Name == strategySlot }
	if r.req.Strategy != "" && !slices.ContainsFunc(priorities, isStrategy) {
		// The configuration turns the strategy off, but this request asks for one.
		priorities = append(slices.Clip(priorities), WeightedPriority{main, 1})
	}
	for _, p := range priorities {
		if p.Name == strategySlot && (p.Prepare == nil || r.req.Strategy != "") {
			p.Priority = main
		}
		if score := p.Prepare(r.req, r.field()); score != nil {
			question := questionOf(p.Priority, r.req)
			r.columns = append(r.columns, column{name: p.Name, weight: p.Weight, score: score, question: question})
		}
	}
	r.columns = append(r.columns, r.advice.columns()...)

	r.totals = append(r.totals, make([]float64, len(r.fitting))...)
	for _, c := range r.columns {
		r.addColumn(c)
	}
}

func (r *round) addColumn(c column) {
	remembered := r.fleet.recall(r.scheduler, c.question)
	r.scores = slices.Grow(r.scores, len(r.places))[:len(r.scores)+len(r.places)]
	scores, totals := r.scores[len(r.scores)-len(r.places):], r.totals
	for i, place := range r.places {
		score, known := remembered.at(place)
		if !known {
			score = remembered.note(place, inRange(c.score(r.fitting[i])))
		}
		scores[i] = score
		totals[i] += c.weight * score
	}
}

func questionOf(p strategy.Priority, req *node.Request) string {
	if p.Key == nil {
		return ""
	}
	return "score " + strconv.Quote(p.Name) + p.Key(req)
}

// inRange keeps a custom priority from counting for more than its weight. NaN becomes 0.
func inRange(score float64) float64 {
	if score > 0 {
		return min(score, 100)
	}
	return 0
}
