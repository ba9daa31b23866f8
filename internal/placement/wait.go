package placement

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// recheckInterval is how often a waiting create is tried although no node has changed. An extender may
	// have changed its mind, or the only possible node may have left.
	recheckInterval = 30 * time.Second
	// extenderRecheck takes its place while an extender does not answer.
	extenderRecheck = 2 * time.Second
)

// awaitRoom returns nil when a create that was refused is worth another try. It fails at once if the
// create does not wait, or if waiting could not help.
func (p *Placer) awaitRoom(
	ctx, term context.Context, req *request, refused choice, ticket *queue.Ticket, refusal error,
) error {
	extenderDown := errors.Is(refusal, errExtender) && ctx.Err() == nil
	if ticket == nil || !ledger.IsRefusal(refusal) && !extenderDown {
		return refusal
	}
	left := time.Until(ticket.Until)
	if left <= 0 {
		return fmt.Errorf("%w; waited %s (%s)", refusal, req.spec.Placement.Wait, label.Wait)
	}
	wish, err := p.wishOf(req, refused, refusal)
	if err != nil {
		return err
	}
	recheck := recheckInterval
	if prospect := wish.Prospect; extenderDown { // It keeps its place in the queue, but room does not wake it.
		wish.Prospect = func(n *node.Node) scheduler.Prospect { return min(prospect(n), scheduler.Later) }
		recheck = extenderRecheck
	} else {
		wish.Declined = p.declined(ctx, refused.scheduler, wish, refusal)
	}
	if err := p.config.Ledger.Enqueue(ticket, wish); err != nil {
		return errdefs.ErrResourceExhausted.WithMessage(fmt.Sprintf("%v; and it cannot wait, as the queue is full: "+
			"try later, or raise the manager's --max-waiting from %d", refusal, p.config.MaxWaiting))
	}
	select {
	case <-ticket.Called():
	case <-time.After(min(left, recheck)):
	case <-term.Done():
		return raftlog.ErrNotPrimary
	case <-p.stopping:
		return fault.Unavailable("%v; and it can wait no longer, as the manager is stopping", refusal)
	case <-ctx.Done():
	}
	return ctx.Err()
}

// StopWaiting fails the creates that wait for room, now or later. Call it at most once.
func (p *Placer) StopWaiting() { close(p.stopping) }

// Stopping is closed by StopWaiting.
func (p *Placer) Stopping() <-chan struct{} { return p.stopping }

// wishOf returns what a refused create would wait for. If its image would still be missing then, it fails
// now, so that the client pulls before it waits and not after.
func (p *Placer) wishOf(req *request, refused choice, refusal error) (queue.Wish, error) {
	s, r := refused.scheduler, *refused.Request
	possible := p.config.Engines.ByID(p.config.Ledger.Possible(s.Prospects(&r)))
	if possible == nil {
		return queue.Wish{}, fmt.Errorf("%w; waiting would not help, as no node would fit even if it were empty", refusal)
	}
	if !p.config.Rules.Classic {
		if r = requireImage(r, req.image, p.config.Engines); p.config.Ledger.Possible(s.Prospects(&r)) == "" {
			return queue.Wish{}, req.image.MissingOn(possible)
		}
	}
	return queue.Wish{Request: &r, Prospect: s.Prospects(&r), Reason: refusal.Error()}, nil
}

// declined returns the names of the nodes that extenders refuse to a waiting create: those that they have just
// refused, and those that they would refuse if there were room. The create must not hold up others there.
func (p *Placer) declined(ctx context.Context, s *scheduler.Scheduler, wish queue.Wish, refusal error) map[string]bool {
	if !s.HasExtenders() {
		return nil
	}
	names := map[string]bool{}
	if unfit, isUnfit := errors.AsType[*scheduler.FitError](refusal); isUnfit {
		for _, r := range unfit.Refusals {
			if r.Filter == extender.FilterName {
				for _, name := range r.Nodes {
					names[name] = true
				}
			}
		}
	}
	isFull := func(n *node.Node) bool { return !names[n.Name] && wish.Prospect(n) == scheduler.Later }
	q := scheduler.Query{
		Request: &node.Request{Container: wish.Request.Container, Image: wish.Request.Image},
		Fleet:   scheduler.NewFleet(p.config.Ledger.Emptied(isFull)...), Advice: new(extender.Advice), DryRun: true,
	}
	decision, err := s.Decide(q)
	for errors.Is(err, scheduler.ErrMustConsult) && q.Advice.Consult(ctx) == nil {
		decision, err = s.Decide(q)
	}
	if decision != nil { // Without an answer, the create waits for all of them.
		for _, verdict := range decision.Verdicts {
			names[verdict.Node] = verdict.Refusal != ""
		}
	}
	return names
}
