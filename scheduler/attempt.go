package scheduler

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// ErrMustConsult is how [Attempt.Decide] asks for a call to [Attempt.Consult].
var ErrMustConsult = errors.New("the extenders have not been consulted")

// An Attempt is [Scheduler.Schedule] in steps, for a caller that guards its nodes with
// a lock. Decide needs the nodes and does no I/O; Consult does I/O and needs no nodes.
// An Attempt serves one container, on one goroutine at a time.
type Attempt struct {
	// DryRun makes a decision keep the verdict on every node, and keeps it from
	// affecting later decisions.
	DryRun bool

	scheduler *Scheduler
	advice    advice
	trace     Trace
}

// NewAttempt begins the scheduling of one container.
func (s *Scheduler) NewAttempt() *Attempt { return &Attempt{scheduler: s} }

// Decide chooses among the nodes as they are now. If none fits, it returns a [*FitError]
// and a Decision without a Node. After [ErrMustConsult], call Consult and then Decide
// again; the nodes may change in between.
func (a *Attempt) Decide(req *node.Request, nodes []*node.Node) (*Decision, error) {
	return a.decide(req, nodes, nil)
}

// DecideIn is Decide for a fleet's nodes. In a large cluster it is much faster.
func (a *Attempt) DecideIn(req *node.Request, fleet *Fleet) (*Decision, error) {
	return a.decide(req, fleet.nodes, fleet)
}

func (a *Attempt) decide(req *node.Request, nodes []*node.Node, fleet *Fleet) (*Decision, error) {
	main, err := a.scheduler.mainPriority(req)
	if err != nil {
		return nil, err
	}
	r := newRound(a, req, nodes, fleet)
	defer r.recycle()

	start := time.Now()
	r.findNodesThatFit()
	mustConsult := r.applyAdvice()
	start = a.trace.record(stepPredicates, start)
	switch {
	case mustConsult:
		return nil, ErrMustConsult
	case len(r.fitting) == 0:
		return r.decision(), newFitError(r.rules, nodes)
	}

	r.prioritizeNodes(main)
	start = a.trace.record(stepPrioritizing, start)
	r.selectHost()
	a.trace.record(stepSelecting, start)
	return r.decision(), nil
}

// A round is the working state of one call to Decide.
type round struct {
	*Attempt
	asked *node.Request
	req   *node.Request // asked, without what the filters that are off would check
	nodes []*node.Node
	fleet *Fleet // nil if no answers are cached
	rules []rule

	examined int
	refused  []*node.Node // the first few, or all in a dry run
	columns  []column
	winner   int // an index into fitting
	*tables
}

// tables are the slices of a round that grow with the number of nodes. They are pooled to avoid allocations.
type tables struct {
	fitting []*node.Node
	places  []int     // of the fitting nodes in the whole list
	totals  []float64 // of the fitting nodes
	scores  []float64 // column by column, one score for each fitting node
}

var tablePool = sync.Pool{New: func() any { return new(tables) }}

func newRound(a *Attempt, req *node.Request, nodes []*node.Node, fleet *Fleet) *round {
	t, _ := tablePool.Get().(*tables)
	enforced := a.scheduler.withoutUnenforced(req)
	rules := a.scheduler.rulesFor(enforced)
	return &round{Attempt: a, asked: req, req: enforced, nodes: nodes, fleet: fleet, rules: rules, tables: t}
}

func (r *round) recycle() {
	clear(r.fitting)
	*r.tables = tables{r.fitting[:0], r.places[:0], r.totals[:0], r.scores[:0]}
	tablePool.Put(r.tables)
}

func (r *round) field() strategy.Field {
	return strategy.Field{All: r.nodes, Fitting: slices.Clip(r.fitting), DryRun: r.DryRun}
}
