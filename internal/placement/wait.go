package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// recheckInterval is how often a waiting create is tried though no node has changed:
// an extender may have changed its mind, or the only possible node may have left.
const recheckInterval = 30 * time.Second

// extenderRecheck takes its place while an extender does not answer.
const extenderRecheck = 2 * time.Second

// awaitRoom returns nil when a create that was refused is worth another try. It fails at
// once if the create does not wait, or if waiting could not help.
func (c *Cluster) awaitRoom(ctx context.Context, job *creation, refusal error) error {
	ticket := job.bid.ticket
	extenderDown := errors.Is(refusal, errExtender) && ctx.Err() == nil
	if ticket == nil || !isRefusal(refusal) && !extenderDown {
		return refusal
	}
	left := time.Until(ticket.Until)
	if left <= 0 {
		return fmt.Errorf("%w; waited %s (%s)", refusal, job.spec.Placement.Wait, label.Wait)
	}
	wish, err := c.wishOf(job, refusal)
	if err != nil {
		return err
	}
	recheck := recheckInterval
	if extenderDown {
		wish.Prospect, recheck = notYet(wish.Prospect), extenderRecheck
	} else {
		wish.Declined = c.declined(ctx, job, wish, refusal)
	}
	if err := c.ledger.enqueue(ticket, wish); err != nil {
		return errdefs.ErrResourceExhausted.WithMessage(fmt.Sprintf(
			"%v; and it cannot wait, as the queue is full: try later, or raise the manager's --max-waiting from %d", refusal, c.config.MaxWaiting))
	}
	select {
	case <-ticket.Called():
	case <-time.After(min(left, recheck)):
	case <-job.reign.term.Done():
		return store.ErrNotPrimary
	case <-c.stopping:
		return fault.Unavailable("%v; and it can wait no longer, as the manager is stopping", refusal)
	case <-ctx.Done():
	}
	return ctx.Err()
}

// StopWaiting fails the creates that wait for room, now or later. Call it at most once.
func (c *Cluster) StopWaiting() { close(c.stopping) }

// wishOf returns what a refused create would wait for. If its image would still be
// missing, it fails now, so that the client pulls before it waits and not after.
func (c *Cluster) wishOf(job *creation, refusal error) (queue.Wish, error) {
	b, req := job.bid, *job.bid.request
	possible := c.ledger.anyPossible(b.scheduler.Prospects(&req))
	if possible == nil {
		return queue.Wish{}, fmt.Errorf("%w; waiting would not help, as no node would fit even if it were empty", refusal)
	}
	if !c.config.Classic {
		req = c.runnable(req, job.image)
		if c.ledger.anyPossible(b.scheduler.Prospects(&req)) == nil {
			return queue.Wish{}, job.image.MissingOn(possible)
		}
	}
	return queue.Wish{Request: &req, Prospect: b.scheduler.Prospects(&req), Reason: refusal.Error()}, nil
}

// notYet keeps a waiter's place in line, and keeps it from being called.
func notYet(prospect func(*node.Node) scheduler.Prospect) func(*node.Node) scheduler.Prospect {
	return func(n *node.Node) scheduler.Prospect { return min(prospect(n), scheduler.Later) }
}

// declined returns the names of the nodes that extenders refuse a waiter: those that they
// just have, and those that they would if there were room. It must not hold those up.
func (c *Cluster) declined(ctx context.Context, job *creation, wish queue.Wish, refusal error) map[string]bool {
	names := map[string]bool{}
	if fit, refused := errors.AsType[*scheduler.FitError](refusal); refused {
		for _, r := range fit.Refusals {
			if r.Filter == scheduler.ExtenderFilter {
				for _, name := range r.Nodes {
					names[name] = true
				}
			}
		}
	}
	if !job.bid.scheduler.HasExtenders() {
		return names
	}
	b := &bid{attempt: job.bid.scheduler.NewAttempt()}
	b.attempt.DryRun = true
	emptied := c.ledger.emptiedWhere(func(n *node.Node) bool { return !names[n.Name] && wish.Prospect(n) == scheduler.Later })
	_ = c.decide(ctx, b, func() (err error) { // with no answer, it waits for them all
		b.decision, err = b.attempt.Decide(&node.Request{Container: wish.Request.Container, Image: wish.Request.Image}, emptied)
		return err
	})
	if b.decision != nil {
		for _, verdict := range b.decision.Verdicts {
			names[verdict.Node] = verdict.Refusal != ""
		}
	}
	return names
}

// emptiedWhere returns copies of some nodes, as they would be at best.
func (l *ledger) emptiedWhere(wanted func(*node.Node) bool) (emptied []*node.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.fleet.Nodes() {
		if wanted(n) {
			emptied = append(emptied, new(n.AtBest()))
		}
	}
	return emptied
}

// anyPossible returns a node on which a request could be placed some day, a healthy one
// if there is any, or else nil.
func (l *ledger) anyPossible(prospect func(*node.Node) scheduler.Prospect) (possible *engine.Engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.fleet.Nodes() {
		if len(n.Platforms) > 0 && prospect(n) != scheduler.Never {
			if possible = l.accounts[n.ID].engine; n.Health > 0 {
				break
			}
		}
	}
	return possible
}

// precedence returns what keeps a bid from the room that is due to those that wait. The
// room of outgoing containers is not on offer to them, so their nodes are judged now, while
// they still count. The caller holds l.mu.
func (l *ledger) precedence(b *bid, outgoing []*engine.Container) []node.Requirement {
	requirement, applies := l.queue.Precedence(b.request, b.ticket)
	if !applies {
		return nil
	}
	met, judged := requirement.Met, map[*node.Node]bool{}
	for _, old := range outgoing {
		if a, err := l.accountOf(old); err == nil {
			judged[a.node] = judged[a.node] || met(a.node) || inherits(b.request, a.held[old.ID], a.node)
		}
	}
	requirement.Met = func(n *node.Node) bool {
		if verdict, known := judged[n]; known {
			return verdict
		}
		return met(n)
	}
	return []node.Requirement{requirement}
}

// inherits reports whether req replaces old, and needs no more of n than old holds.
func inherits(req *node.Request, old *node.Container, n *node.Node) bool {
	return !old.Released && slotOf(req.Labels) == slotOf(old.Labels) && req.GPUs.On(n) <= old.GPUs.On(n) &&
		req.Resources.Memory <= old.Resources.Memory && req.Resources.NanoCPUs <= old.Resources.NanoCPUs
}

// issue returns a ticket, or nil for a create without patience.
func (l *ledger) issue(patience time.Duration) *queue.Ticket {
	if patience == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.Issue(patience)
}

func (l *ledger) enqueue(t *queue.Ticket, wish queue.Wish) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.Join(t, wish, l.fleet.Nodes())
}

func (l *ledger) dequeue(t *queue.Ticket) {
	if t == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue.Leave(t, l.fleet.Nodes())
}

// Waiting returns the creates that wait for room, earliest first.
func (c *Cluster) Waiting() []report.Waiter {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	waiters := []report.Waiter{}
	for _, t := range c.ledger.queue.Tickets() {
		waiters = append(waiters, report.Waiter{Name: t.Request.Name, Image: t.Request.Image.Name, Since: t.Since, Until: t.Until, Reason: t.Reason})
	}
	return waiters
}
