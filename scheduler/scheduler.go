// Package scheduler chooses the node for a container, in three steps: it finds the nodes that fit, prioritizes
// them, and selects the host.
//
// It only decides. It changes no node and does no I/O but to ask its extenders, so the caller must add the
// container to the chosen node before the next decision.
package scheduler

import (
	"context"
	"errors"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// ErrMustConsult is how [Scheduler.Decide] asks for a call to [extender.Advice.Consult].
var ErrMustConsult = errors.New("the extenders have not been consulted")

// A Query asks where one container goes.
type Query struct {
	Request *node.Request
	Fleet   *Fleet
	// Advice keeps the extenders' answers about this container from call to call. A scheduler with extenders needs it.
	Advice *extender.Advice
	// DryRun keeps the verdict on every node, and leaves later decisions as they would have been.
	DryRun bool
}

// Schedule decides where req goes, for a caller that has the nodes to itself. If none fits, the error is a
// [*FitError]. Equally good nodes take turns, provided that nodes keeps its order from call to call.
func (s *Scheduler) Schedule(ctx context.Context, req *node.Request, nodes []*node.Node) (*Decision, error) {
	defer s.Observe(req)
	q := Query{Request: req, Fleet: NewFleet(nodes...), Advice: new(extender.Advice)}
	for {
		decision, err := s.Decide(q)
		if !errors.Is(err, ErrMustConsult) {
			return decision, err
		}
		if err := q.Advice.Consult(ctx); err != nil {
			return nil, err
		}
	}
}

// Decide chooses among the nodes as they are now. If none fits, it returns a [*FitError] and a Decision without
// a Node. It does no I/O, so it may run under the lock that guards the fleet. After [ErrMustConsult], release that
// lock, consult the query's Advice, and call Decide again; the nodes may change in between.
func (s *Scheduler) Decide(q Query) (*Decision, error) {
	clock := startStopwatch()
	c, err := s.criteriaFor(q)
	if err != nil {
		return nil, err
	}

	found, err := findNodesThatFit(q.Fleet, c, place(s.cursor.Load()))
	if found.sampled && !q.DryRun {
		s.cursor.Store(int64(found.next))
	}
	if err != nil {
		return nil, err
	}
	clock.lap(stepPredicates)
	clock.add(stepExtenders, c.advice.Spent())
	if len(found.fitting) == 0 {
		return newDecision(q, c, found, selection{}, clock.trace), newFitError(c.rules, q.Fleet.nodes)
	}

	ranks, err := prioritizeNodes(q.Fleet, c, found.fitting)
	if err != nil {
		return nil, err
	}
	clock.lap(stepPrioritizing)

	selected := selectHost(q.Fleet, c, ranks, place(s.turn.Load()))
	if selected.tied && !q.DryRun {
		s.turn.Store(int64(selected.host) + 1)
	}
	clock.lap(stepSelecting)
	return newDecision(q, c, found, selected, clock.trace), nil
}

// findings are the result of findNodesThatFit.
type findings struct {
	fitting  []place // in ascending order
	refused  []*node.Node
	examined int
	sampled  bool
	next     place // where the search for the next sample begins
}

// findNodesThatFit returns the nodes that meet every rule and that the extenders have passed. If a sample of them
// will do, it looks for one from the cursor on.
func findNodesThatFit(fleet *Fleet, c criteria, cursor place) (findings, error) {
	total, at := len(fleet.nodes), place(0)
	if c.nodesToFind < total {
		at = cursor % place(total)
	}
	keyed, others, question := splitByKey(c.rules)
	unmet := fleet.recall(question)
	found := findings{fitting: make([]place, 0, c.nodesToFind), sampled: c.nodesToFind < total}
	for ; found.examined < total && len(found.fitting) < c.nodesToFind; found.examined++ {
		n := fleet.nodes[at]
		if !unmet.has(at) {
			unmet[at] = float64(firstUnmet(keyed, n))
		}
		if unmet[at] < 0 && firstUnmet(others, n) < 0 {
			found.fitting = append(found.fitting, at)
		} else if len(found.refused) < c.verdictsToKeep {
			found.refused = append(found.refused, n)
		}
		if at++; int(at) == total {
			at = 0
		}
	}
	if found.next = at; found.sampled {
		slices.Sort(found.fitting)
	}
	return found.vettedBy(c.advice, fleet)
}

// vettedBy keeps the fitting nodes that the extenders have seen. If they have seen none, it readies the advice to
// ask them. While one that they have passed still fits, nodes that fit only since are not worth a call.
func (f findings) vettedBy(advice *extender.Advice, fleet *Fleet) (findings, error) {
	if !advice.Wanted() || len(f.fitting) == 0 {
		return f, nil
	}
	seen := slices.DeleteFunc(slices.Clone(f.fitting), func(at place) bool { return !advice.Covers(fleet.nodes[at]) })
	if len(seen) == 0 {
		advice.AskAbout(fleet.at(f.fitting))
		return f, ErrMustConsult
	}
	f.fitting = seen
	return f, nil
}

// prioritizeNodes has each priority score the nodes that fit, and returns the order that this puts them in.
func prioritizeNodes(fleet *Fleet, c criteria, fitting []place) (*ranking, error) {
	field := strategy.Field{All: fleet.nodes, Fitting: fleet.at(fitting), DryRun: c.dryRun}
	columns := make([]column, 0, len(c.priorities))
	for i := range c.priorities {
		p := &c.priorities[i]
		score := p.Prepare(c.req, field)
		if score == nil {
			continue
		}
		scored := column{WeightedPriority: p, scores: fleet.recall(c.questionOf(i))}
		if err := scored.fill(fleet.nodes, fitting, score); err != nil {
			return nil, err
		}
		columns = append(columns, scored)
	}
	return newRanking(fitting, columns, c.req), nil
}

// A selection is the result of selectHost.
type selection struct {
	host     place
	verdicts []Verdict // on the host, and then on the next best
	// tied is set if the host won by its turn. A clear winner uses up nobody's turn: if it did, requests that are
	// pinned to one node would keep handing the next tie to its neighbour.
	tied bool
}

// selectHost takes the node that ranks highest. Among equals, the one with the best head start wins, and after that
// the first from turn on, wrapping round.
func selectHost(fleet *Fleet, c criteria, ranks *ranking, turn place) selection {
	leaders := ranks.leaders(turn, c.verdictsToKeep)
	host, tied := leaders[0], false
	lead, unbeatable := headStart(c.req, fleet.nodes[host]), bestHeadStart(c.req)
	for at := range inTurn(ranks.fitting, turn) {
		if tied && lead == unbeatable {
			break
		}
		if at == host || ranks.compare(at, host) != 0 {
			continue
		}
		if start := headStart(c.req, fleet.nodes[at]); start == lead {
			tied = true
		} else if start > lead {
			host, lead, tied = at, start, false
		}
	}
	return selection{host: host, verdicts: ranks.verdicts(fleet, host, leaders), tied: tied}
}

// A cache outweighs the image, which is a copy away, whereas the container must fill a cache by itself.
const imageStart, cacheStart = 1, 2

// headStart says how much of what a container needs is on a node already.
func headStart(req *node.Request, n *node.Node) int {
	start := cacheStart * req.Caches[n.ID]
	if n.HasImage(req.Image) {
		start += imageStart
	}
	return start
}

// bestHeadStart is the most that headStart can return for a request.
func bestHeadStart(req *node.Request) int {
	most := 0
	for _, count := range req.Caches {
		most = max(most, count)
	}
	return cacheStart*most + imageStart
}
