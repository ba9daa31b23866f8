// Package scheduler chooses the node for a container, in three steps: it finds the nodes that fit, prioritizes
// them, and selects the host.
//
// It only decides. It changes no node and does no I/O but to ask its extenders, so the caller must add the
// container to the chosen node before the next decision.
package scheduler

import (
	"cmp"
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
	req, advice := s.withoutUnenforced(q.Request), cmp.Or(q.Advice, new(extender.Advice))
	advice.Begin(q.Request, s.extenders)
	priorities, err := s.prioritiesFor(req, advice.Priorities())
	if err != nil {
		return nil, err
	}
	rules := s.rulesFor(req, advice.Rules())
	q.Fleet.cacheFor(s)

	found := findNodesThatFit(q.Fleet, rules, s.searchFor(q, req))
	if found.examined < len(q.Fleet.nodes) && !q.DryRun {
		s.cursor.Store(int64(found.next))
	}
	fitting, mustConsult := vetted(q.Fleet, found.fitting, advice)
	if mustConsult {
		return nil, ErrMustConsult
	}
	clock.lap(stepPredicates)
	clock.add(stepExtenders, advice.Spent())
	d := &Decision{
		Container: q.Request.Container, Examined: found.examined, Fitting: len(fitting),
		Verdicts: refusalsOf(found.refused, rules), Warnings: advice.Warnings(), Trace: clock.trace,
	}
	if len(fitting) == 0 {
		return d, newFitError(rules, q.Fleet.nodes)
	}

	ranks, err := prioritizeNodes(q.Fleet, fitting, priorities, req, q.DryRun)
	if err != nil {
		return nil, err
	}
	clock.lap(stepPrioritizing)

	leaders := ranks.leaders(fitting, place(s.turn.Load()), q.verdictsToKeep())
	host, tied := selectHost(q.Fleet, fitting, ranks, leaders[0], req.Image)
	// A clear winner uses up nobody's turn. If it did, requests that are pinned to one node would keep handing
	// the next tie to its neighbour.
	if tied && !q.DryRun {
		s.turn.Store(int64(host) + 1)
	}
	clock.lap(stepSelecting)

	d.Node, d.Trace = q.Fleet.nodes[host], clock.trace
	d.Verdicts = append(ranks.verdicts(q.Fleet, host, leaders), d.Verdicts...)
	if req.GPUs.Any() {
		d.Container.GPUs = d.Node.Grant(req.GPUs)
	}
	return d, nil
}

// findNodesThatFit returns the nodes that meet every rule, or as many of them as the search wants.
func findNodesThatFit(fleet *Fleet, rules []rule, search search) findings {
	keyed, others, question := splitByKey(rules)
	unmet := fleet.recall(question)
	fitting, refused := make([]place, 0, search.wanted), []*node.Node(nil)
	at, examined := search.from, 0
	for ; examined < len(fleet.nodes) && len(fitting) < search.wanted; examined++ {
		n := fleet.nodes[at]
		if !unmet.has(at) {
			unmet[at] = float64(firstUnmet(keyed, n))
		}
		if unmet[at] < 0 && firstUnmet(others, n) < 0 {
			fitting = append(fitting, at)
		} else if len(refused) < search.refusalsToKeep {
			refused = append(refused, n)
		}
		if at++; int(at) == len(fleet.nodes) {
			at = 0
		}
	}
	if search.from > 0 {
		slices.Sort(fitting)
	}
	return findings{fitting: fitting, refused: refused, examined: examined, next: at}
}

// prioritizeNodes has each priority score the nodes that fit. The priorities are in the order of their tiers.
func prioritizeNodes(
	fleet *Fleet, fitting []place, priorities []WeightedPriority, req *node.Request, dryRun bool,
) (ranking, error) {
	field := strategy.Field{All: fleet.nodes, Fitting: fleet.at(fitting), DryRun: dryRun}
	columns := make([]column, 0, len(priorities))
	for i := range priorities {
		p := &priorities[i]
		score := p.Prepare(req, field)
		if score == nil {
			continue
		}
		c := column{WeightedPriority: p, scores: fleet.recall(questionOf(p.Priority, req, dryRun))}
		if p.Tolerance != nil {
			c.tolerance = p.Tolerance(req)
		}
		if err := c.fill(fleet.nodes, fitting, score); err != nil {
			return ranking{}, err
		}
		columns = append(columns, c)
	}
	return newRanking(columns), nil
}

// selectHost chooses among the nodes that rank as high as the leader. One that has the image wins, and after that
// the first from the leader on, wrapping round. It reports whether there was another with as good a claim.
func selectHost(fleet *Fleet, fitting []place, ranks ranking, leader place, image node.Image) (host place, tied bool) {
	host, hostHasImage := leader, fleet.nodes[leader].HasImage(image)
	for at := range inTurn(fitting, leader) {
		if at == leader || ranks.compare(at, leader) != 0 {
			continue
		}
		switch hasImage := fleet.nodes[at].HasImage(image); {
		case hasImage && hostHasImage:
			return host, true
		case hasImage:
			host, hostHasImage, tied = at, true, false
		case !hostHasImage:
			tied = true
		}
	}
	return host, tied
}
