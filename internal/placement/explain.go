package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
)

// rememberedDecisions is for how many of the latest containers a manager keeps the reasons.
const rememberedDecisions = 10_000

// Explain tells where CreateContainer would place a container, and changes nothing.
func (c *Cluster) Explain(ctx context.Context, body []byte, options CreateOptions) (*report.Explanation, error) {
	return c.dryRun(ctx, body, options, nil)
}

// ExplainContainer returns the decision that placed a container. If this manager has no
// record of one, it tells where the container would go today.
func (c *Cluster) ExplainContainer(ctx context.Context, ref string) (*report.Explanation, error) {
	container, err := c.find(ref)
	if err != nil {
		return nil, err
	}
	if recorded, ok := c.decisions.Get(container.ID); ok {
		recorded.Container = container.Name
		return &recorded, nil
	}
	inspected, err := container.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + container.ID + "/json"})
	if err != nil {
		return nil, err
	}
	explanation, err := c.dryRun(ctx, c.requestLike(container, inspected), CreateOptions{Name: container.Name}, container)
	if err != nil {
		return nil, err
	}
	explanation.Notes = slices.Insert(explanation.Notes, 0, fmt.Sprintf(
		"%s is on %s. This manager has no record of placing it, so this is how it would be placed now.", container.Name, container.Engine.Name()))
	return explanation, nil
}

func (c *Cluster) dryRun(ctx context.Context, body []byte, options CreateOptions, instead *engine.Container) (*report.Explanation, error) {
	learnt := &hindsight{}
	options.dryRun = true
	job, err := c.prepare(body, options, learnt)
	if err != nil {
		return nil, err
	}
	job.bid.attempt.DryRun, job.bid.instead = true, instead
	job.bid.ticket = c.ledger.issue(job.spec.Placement.Wait) // it joins no line, but yields to all who have

	var chosen *engine.Engine
	refusal := c.tiePaths(ctx, job, learnt)
	if refusal == nil {
		refusal = c.decide(ctx, job.bid, func() error {
			return c.ties.Look(job.ties, func(located []locality.Located) (err error) {
				chosen, err = c.chooseAmong(job, located, c.considerWithImage)
				return err
			})
		})
	}
	if refusal == nil {
		refusal = awaitedImage(job)
	}
	if instead == nil {
		refusal = cmp.Or(c.ledger.nameConflict(job.request.Name), refusal)
	}

	x := job.explanation()
	if refusal != nil {
		x.Node, x.GPUs, x.Refusal = "", nil, refusal.Error()
		if job.bid.ticket != nil && isRefusal(refusal) {
			x.Notes = append(x.Notes, c.waitNote(job))
		}
		return &x, nil
	}
	if !job.image.RunsOn(chosen) {
		x.Notes = append(x.Notes, fmt.Sprintf("No node has an image %s that %s can run: it would be pulled first.", job.spec.Image, x.Node))
	}
	x.Notes = append(x.Notes, job.warningsOn(chosen)...)
	return &x, nil
}

// awaitedImage returns a create's error if its image is missing and no pull would help.
func awaitedImage(job *creation) error {
	if len(job.image.Candidates()) > 0 {
		return nil
	}
	if err := job.image.Missing(); !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}

// nameConflict returns a create's error if its name, which may be empty, is taken.
func (l *ledger) nameConflict(name string) error {
	if name == "" {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkFree(name)
}

// waitNote tells what awaitRoom would do with a job for which there is no room.
func (c *Cluster) waitNote(job *creation) string {
	ahead := len(c.Waiting())
	switch {
	case c.ledger.anyPossible(job.bid.scheduler.Prospects(job.bid.request)) == nil:
		return "It would not wait, as no node would fit even if it were empty."
	case ahead >= c.config.MaxWaiting:
		return "It could not wait, as the queue is full (the manager's --max-waiting)."
	}
	return fmt.Sprintf("It would wait for room, for up to %s (%s), as number %d in the queue.", job.spec.Placement.Wait, label.Wait, ahead+1)
}

func strategyInForce(s *scheduler.Scheduler) string {
	if !slices.ContainsFunc(s.Priorities(), func(p scheduler.WeightedPriority) bool { return p.Name == "strategy" }) {
		return "off"
	}
	return s.Strategy()
}

// explanation words the job's last decision, if it came to one.
func (job *creation) explanation() report.Explanation {
	x := report.Explanation{
		Container: job.request.Name,
		Image:     job.spec.Image,
		Strategy:  cmp.Or(job.request.Strategy, strategyInForce(job.bid.scheduler)),
		Recorded:  !job.bid.attempt.DryRun,
		DecidedAt: time.Now(),
		Nodes:     []report.Verdict{},
		Trace:     []report.Step{},
	}
	d := job.bid.decision
	if d == nil {
		return x
	}
	x.Examined, x.Fitting, x.Notes = d.Examined, d.Fitting, d.Warnings
	if d.Node != nil {
		x.Node, x.GPUs = d.Verdicts[0].Node, d.Container.GPUs.IDs
	}
	if d.Fitting > 1 && d.Verdicts[0].Total == d.Verdicts[1].Total {
		x.Notes = append(x.Notes, x.Node+" wins a tie: nodes that have the image go first, and then they take turns.")
	}
	for _, v := range d.Verdicts {
		verdict := report.Verdict{Node: v.Node, Refusal: v.Refusal, Total: v.Total}
		for _, score := range v.Scores {
			verdict.Scores = append(verdict.Scores, report.Score(score))
		}
		x.Nodes = append(x.Nodes, verdict)
	}
	if first := slices.IndexFunc(x.Nodes, func(v report.Verdict) bool { return v.Refusal != "" }); first >= 0 {
		// The scheduler has them in the order in which they happened to join.
		slices.SortFunc(x.Nodes[first:], func(a, b report.Verdict) int { return cmp.Compare(a.Node, b.Node) })
	}
	for _, step := range d.Trace {
		x.Trace = append(x.Trace, report.Step{Name: step.Name, Seconds: step.Duration.Seconds()})
	}
	return x
}
