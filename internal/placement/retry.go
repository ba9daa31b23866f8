package placement

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// harmlessRetries is how often a create is tried again after failures that are no fault of the request.
	harmlessRetries = 8
	// unclearRetries is the same for failures that may be.
	unclearRetries = 2
)

var (
	// errTryAgain has Create go through the steps once more.
	errTryAgain = errors.New("try again")
	// errStaleView marks a create that failed because the view was behind the engine.
	errStaleView = errors.New("the node no longer has the image")
	// errOvertaken marks a create that made nothing, and only has to be placed again.
	errOvertaken = errors.New("the node has changed since it was chosen")
)

// retryState is what one create keeps from try to try. A dry run has an empty one.
type retryState struct {
	errand   *Errand
	images   *images.Keeper // keeps the meaning of image names fixed
	ticket   *queue.Ticket  // nil unless the create may wait
	keptName *ledger.Claim
	ports    []uint16      // allocated at the gateway
	paths    *binds.Search // nil without host paths

	// observed has the scheduler learn from the request once, however many tries it takes.
	observed sync.Once

	harmlessLeft, unclearLeft int
	// requirements keep later tries off the nodes that have failed.
	requirements []node.Requirement
	lastFailure  error
	lastFailedOn *view.Engine
	// suspects have failed the create for a cause that may lie in the request.
	suspects map[*view.Engine]error
}

func (p *Placer) newRetryState() *retryState {
	return &retryState{
		errand: p.NewErrand(), images: p.config.Images.Provider.NewKeeper(), suspects: map[*view.Engine]error{},
		harmlessLeft: harmlessRetries, unclearLeft: unclearRetries + p.config.Retries,
	}
}

func (p *Placer) releaseRetryState(state *retryState) {
	state.errand.End()
	state.images.Release()
	p.config.Ledger.Dequeue(state.ticket)
	p.config.Ledger.Release(state.keptName)
	p.config.Gateway.Release(state.ports)
}

// afterRefusal is for a try that found no node. It has things moved if that would help, or else waits for room if the
// create may. It returns either errTryAgain or the error for the client.
func (p *Placer) afterRefusal(
	ctx, term context.Context, req *request, needs *needs, refused choice, state *retryState, err error,
) error {
	if errors.Is(err, errOvertaken) && state.learn(nil, req.image, err) || state.paths.Reconsider() {
		return errTryAgain
	}
	if errors.Is(err, errApart) && req.replaces == nil && req.Name != "" { // The ledger has not seen the name yet.
		err = cmp.Or(p.config.Ledger.CheckName(req.Name), err)
	}
	// If a node has failed the create, the fault may lie in the request, and then no move would help.
	if wish, held := p.wishToMove(req, needs, err); held && len(state.requirements) == 0 {
		if err = state.errand.Relocate(ctx, wish); err == nil {
			return errTryAgain
		}
		refused, err = awaited(state, refused, err)
	}
	state.errand.End()
	if err = p.awaitRoom(ctx, term, req, refused, state.ticket, err); err == nil {
		return errTryAgain
	}
	switch unfit, isUnfit := errors.AsType[*scheduler.FitError](err); {
	case !isUnfit:
	case len(unfit.Refusals) == 0:
		p.config.Metrics.Refused("no-nodes")
	default:
		p.config.Metrics.Refused(unfit.Refusals[0].Filter)
	}

	// If an earlier try has failed, that failure is why no node is left.
	switch {
	case state.lastFailure == nil || !errdefs.IsUnavailable(err) || errors.Is(err, raftlog.ErrNotPrimary):
		return err
	case errors.Is(state.lastFailure, images.ErrNotCopied) && req.image.InRegistry() && state.lastFailedOn.Healthy():
		return req.image.MissingOn(state.lastFailedOn) // The client can pull it there instead.
	}
	return state.lastFailure
}

// awaited returns the decision and the refusal that a create waits on. With shoal.wait those are its plan's, so that it
// waits for room on any node to which its things could move.
func awaited(state *retryState, refused choice, refusal error) (choice, error) {
	if plan, found := errors.AsType[*refusedPlanError](refusal); found && state.ticket != nil {
		return plan.choice, fault.Also(refusal, plan.error)
	}
	return refused, refusal
}

// wishToMove reports whether a refused create is held to some nodes by things, which might move.
func (p *Placer) wishToMove(req *request, needs *needs, refusal error) (wish Wish, held bool) {
	wish = Wish{Things: needs.things, Refusal: refusal, create: needs}
	unmet := ledger.IsRefusal(refusal) || errors.Is(refusal, errApart)
	return wish, unmet && req.replaces == nil && len(wish.Containers)+len(p.config.Mover.Placeable(wish.Things)) > 0
}

// afterClaim ends a try that had a node, whose outcome is err. It gives up the claim, and returns nil,
// errTryAgain or the error for the client.
func (p *Placer) afterClaim(req *request, chosen choice, state *retryState, err error) error {
	defer chosen.unpin()
	defer p.config.Ledger.Release(chosen.Claim)
	if err == nil {
		for e, failure := range state.suspects { // The request has proved sound, so the fault was theirs.
			e.Breaker.Failed(view.Create, failure)
		}
	} else if state.learn(chosen.engine, req.image, err) {
		state.keptName = p.config.Ledger.KeepName(chosen.Claim)
		return errTryAgain
	}
	return err
}

// learn notes a failure on e, and reports whether the create is worth another try. For errOvertaken, e may be nil.
func (s *retryState) learn(e *view.Engine, image *images.Choice, err error) bool {
	switch {
	case errors.Is(err, binds.ErrNotThere): // The search for host paths has learnt from it.
		return true
	case errors.Is(err, raftlog.ErrNotPrimary):
		return false
	case errors.Is(err, errOvertaken):
		s.harmlessLeft--
		return s.harmlessLeft >= 0
	}
	s.lastFailure, s.lastFailedOn = err, e
	next := node.Requirement{Unmet: "failed this create", Met: func(n *node.Node) bool { return n.ID != e.ID }}
	left, notCopied := &s.harmlessLeft, errors.Is(err, images.ErrNotCopied)
	switch blame := engine.BlameFor(err); {
	case blame == engine.BlameNode:
		e.Breaker.Failed(view.Create, err)
	case errors.Is(err, errStaleView): // The view is right by now, so the same node may do.
		*left--
		return *left >= 0
	case notCopied && !e.Status().Trouble.PassedOver:
		holders := image.Holders()
		next = node.Requirement{Unmet: "lacked the image", Met: func(n *node.Node) bool { return holders[n.ID] }}
	case notCopied, errors.Is(err, engine.ErrUnreachable), errors.Is(err, locality.ErrNotHere):
	case blame == engine.BlameMismatch: // For this case and the one above, trying another node is enough.
	case engine.Refused(err) && errdefs.IsInternal(err):
		if left = &s.unclearLeft; blame == engine.BlameUnclear {
			s.suspects[e] = err
		}
	default:
		return false
	}
	s.requirements = append(s.requirements, next)
	*left--
	return *left >= 0
}

// ResolvePending asks the engines about the calls that they left unanswered. Call it at intervals.
// A container that was made after all takes over its claim when it is listed.
func (p *Placer) ResolvePending(ctx context.Context) {
	_ = fanout.Each(p.config.Ledger.Overdue(), view.Concurrency, func(claim *ledger.Claim) error {
		if e := p.config.Engines.ByID(claim.NodeID()); e != nil && e.Mirror.Relist(ctx) == nil {
			p.config.Ledger.Resolve(claim)
		}
		return nil // A claim that is still pending comes up again in the next round.
	})
}
