package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// slowDecision is how long a decision may take before its trace is logged.
const slowDecision = 100 * time.Millisecond

var errExtender = errors.New("an extender has failed")

// bid is one try at finding a node, over all the decisions that it takes.
type bid struct {
	scheduler *scheduler.Scheduler // stays the same if the settings are reloaded
	attempt   *scheduler.Attempt
	ticket    *queue.Ticket // nil unless the create may wait
	// instead, if set, is a container that the request does not compete with.
	instead *engine.Container
	// heir is set for the replacement of a task.
	heir *store.Task
	// impliedGPUs, if set, returns the GPUs that an engine would give the container unasked.
	impliedGPUs func(*engine.Engine) node.GPUs

	// keptName, if set, is the claim by which the last try has kept the name for this one.
	keptName *claim

	madeUpName string
	// request and decision are those of the last decision.
	request  *node.Request
	decision *scheduler.Decision
}

func (c *Cluster) newBid() *bid {
	s := c.Scheduler()
	return &bid{scheduler: s, attempt: s.NewAttempt()}
}

// decide calls choose, which takes locks, until it needs no more from the extenders,
// which are asked with none held.
func (c *Cluster) decide(ctx context.Context, b *bid, choose func() error) error {
	for {
		err := choose()
		if !errors.Is(err, scheduler.ErrMustConsult) {
			c.recordDecision(b)
			return err
		}
		if err := b.attempt.Consult(ctx); err != nil {
			return fault.Also(fault.Unavailable("cannot choose a node: %v", err), errExtender)
		}
	}
}

func (c *Cluster) recordDecision(b *bid) {
	d := b.decision
	if d == nil || b.attempt.DryRun {
		return
	}
	for _, step := range d.Trace {
		c.metrics.Scheduled(step.Name, step.Duration)
	}
	for _, warning := range d.Warnings {
		c.extenderWarning.Do(func() { c.config.Log.Warnf("Placing without an extender: %s", warning) })
	}
	if took := d.Trace.Total(); took >= slowDecision {
		c.config.Log.WithFields(logrus.Fields{"container": d.Container.Name, "nodes": d.Examined, "took": took.Round(time.Millisecond)}).
			Warnf("Scheduling was slow: %s", d.Trace)
	}
}

// recordRefusal counts a create that has failed for want of a node.
func (c *Cluster) recordRefusal(err error) {
	switch unfit, refused := errors.AsType[*scheduler.FitError](err); {
	case !refused:
	case len(unfit.Refusals) == 0:
		c.metrics.Refused("no-nodes")
	default:
		c.metrics.Refused(unfit.Refusals[0].Filter)
	}
}

// consider returns the node that place would choose, and claims nothing.
func (l *ledger) consider(b *bid, req node.Request) (*engine.Engine, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	chosen, err := l.schedule(b, req)
	if err != nil {
		return nil, err
	}
	return chosen.engine, nil
}

// schedule decides as if the containers that are being replaced were gone
// already. The caller holds l.mu.
func (l *ledger) schedule(b *bid, req node.Request) (*account, error) {
	b.request = new(req)
	outgoing := l.outgoing(req.Labels, b.instead)
	req.Requirements = slices.Concat(req.Requirements, l.precedence(b, outgoing))
	for _, old := range outgoing {
		if a, err := l.accountOf(old); err == nil {
			a.edit().Remove(a.held[old.ID])
			defer func() { a.edit().Add(a.held[old.ID]) }()
		}
	}

	var err error
	b.decision, err = b.attempt.DecideIn(&req, &l.fleet)
	if isRefusal(err) && l.onlyFailingNodesSuit(b.scheduler, b.request) {
		req.AllowFailing, b.request.AllowFailing = true, true
		b.decision, err = b.attempt.DecideIn(&req, &l.fleet)
	}
	if err != nil {
		return nil, fault.Also(err, errdefs.ErrUnavailable)
	}
	return l.accounts[b.decision.Node.ID], nil
}
