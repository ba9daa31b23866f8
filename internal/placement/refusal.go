package placement

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
)

// This file words the refusal of a request that no move can help. It names one cause and one way out.

var (
	// errApart marks a request that needs things which are on different nodes.
	errApart = errors.New("the things are on different nodes")
	// errFutile says that the request's own refusal is all that there is to say.
	errFutile = errors.New("no move would help")
	// errNoMoves marks the obstacle of a cluster that moves nothing.
	errNoMoves = errors.New("nothing can move")
	// errWhole marks an obstacle that takes the place of the request's own refusal.
	errWhole = errors.New("it would be refused wherever its things were")
)

// advised is a refusal that ends with what a user can do if things stay where they are.
type advised struct {
	cause  error
	advice string
}

// Advise appends advice to a refusal. [Errand.Relocate] leaves it out if it can say how to have things move instead.
func Advise(refusal error, advice string) error { return &advised{refusal, advice} }

func (a *advised) Error() string { return a.cause.Error() + a.advice }
func (a *advised) Unwrap() error { return a.cause }

// refuse joins the wish's refusal and the obstacle to a move. It returns nil if there is no obstacle.
func (w Wish) refuse(obstacle error) error {
	cause := w.Refusal
	switch {
	case obstacle == nil, cause == nil, errors.Is(obstacle, errWhole), errors.Is(obstacle, raftlog.ErrNotPrimary),
		errors.Is(obstacle, move.ErrUndecided):
		return obstacle
	case errors.Is(obstacle, errFutile):
		return cause
	}
	if a, isAdvised := errors.AsType[*advised](cause); isAdvised && !errors.Is(obstacle, errNoMoves) {
		cause = a.cause
	}
	return keepDecision(fmt.Errorf("%w; %s", cause, obstacle.Error()), obstacle)
}

// refusedPlanError marks an error with the decision against a plan. A create with shoal.wait waits for that to change.
type refusedPlanError struct {
	choice
	error
}

// keepDecision returns err, marked with the [refusedPlanError] of another error if that has one.
func keepDecision(err, from error) error {
	if refused, found := errors.AsType[*refusedPlanError](from); found {
		return fault.Also(err, refused)
	}
	return err
}

// wordRefusal says why one node will not do or, if that is nil, why none will.
func (w Wish) wordRefusal(e *view.Engine, d *scheduler.Decision, err error) error {
	unfit, isUnfit := errors.AsType[*scheduler.FitError](err)
	if isUnfit && e != nil && d != nil {
		if at := slices.IndexFunc(d.Verdicts, func(v scheduler.Verdict) bool { return v.Node == e.Name() }); at >= 0 {
			return fault.Conflict("node %s %s", e.Name(), d.Verdicts[at].Refusal)
		}
	}
	switch {
	case w.create != nil:
		return fault.Also(err, errWhole)
	case !isUnfit:
		return err
	}
	var reasons []string
	for _, r := range unfit.Refusals {
		reasons = append(reasons, fmt.Sprintf("%d %s", len(r.Nodes), r.Reason))
	}
	return fault.Conflict("no node can take all that must be together: %s", strings.Join(reasons, ", "))
}
