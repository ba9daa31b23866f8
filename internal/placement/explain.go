package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// Explain tells where Create would place a container, and changes nothing.
func (p *Placer) Explain(ctx context.Context, body []byte, options Options) (*report.Explanation, error) {
	return p.dryRun(ctx, body, options, ledger.Ref{})
}

// ExplainContainer returns the decision that placed a container. If this manager has no record of one,
// it tells where the container would go today.
func (p *Placer) ExplainContainer(ctx context.Context, ref string) (*report.Explanation, error) {
	container, err := p.config.Containers.Find(ref)
	if err != nil {
		return nil, err
	}
	if recorded, ok := p.decisions.Get(container.ID); ok {
		recorded.Container = container.Name
		return &recorded, nil
	}
	inspected, err := container.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + container.ID + "/json"})
	if err != nil {
		return nil, err
	}
	body := requestLike(container, inspected, p.config.Rules)
	x, err := p.dryRun(ctx, body, Options{Name: container.Name}, RefOf(container))
	if err != nil {
		return nil, err
	}
	x.Notes = slices.Insert(x.Notes, 0, fmt.Sprintf(
		"%s is on %s. This manager has no record of placing it, so this is how it would be placed now.",
		container.Name, container.Engine.Name()))
	return x, nil
}

// dryRun takes the first three steps of a create. If own is set, the request is that of an existing container.
func (p *Placer) dryRun(
	ctx context.Context, body []byte, options Options, own ledger.Ref,
) (*report.Explanation, error) {
	options.dryRun = true
	state, chosen := &retryState{}, choice{scheduler: p.Scheduler()}
	req, err := p.reader.read(body, options, state)
	if err != nil {
		return nil, err
	}
	state.ticket = p.config.Ledger.Issue(req.spec.Placement.Wait) // It never joins the queue, but yields to all in it.
	var moves []report.Moving
	needs, refusal := p.finder.find(ctx, req, chosen.scheduler, state)
	if refusal == nil {
		needs.Original.Ref = own
		chosen, refusal = p.chooser.choose(ctx, needs, dryRun)
		if wish, held := p.wishToMove(req, needs, refusal); held {
			if planned, obstacle := p.planMoves(ctx, wish); obstacle != nil {
				chosen, refusal = awaited(state, chosen, wish.refuse(obstacle))
			} else {
				chosen, moves, refusal = planned.chosen, planned.report(), nil
			}
		}
	} else if !errors.Is(refusal, errPaths) {
		return nil, refusal
	}
	if refusal == nil && len(req.image.Candidates()) == 0 {
		if missing := req.image.Missing(); !errdefs.IsNotFound(missing) { // No pull would help.
			refusal = missing
		}
	}
	if own.ID == "" && req.Name != "" {
		refusal = cmp.Or(p.config.Ledger.CheckName(req.Name), refusal)
	}

	x := explain(req, chosen)
	if refusal != nil {
		x.Node, x.GPUs, x.Reason, x.Refusal = "", nil, "", refusal.Error()
		if state.ticket != nil && ledger.IsRefusal(refusal) {
			x.Notes = append(x.Notes, p.waitNote(req, chosen))
		}
		return &x, nil
	}
	if x.Moves = moves; len(moves) > 0 {
		x.Reason = "No node has all that it needs, and this one takes the fewest bytes to be moved."
	}
	if !req.image.RunsOn(chosen.engine) {
		x.Notes = append(x.Notes,
			fmt.Sprintf("No node has an image %s that %s can run: it would be pulled first.", req.spec.Image, x.Node))
	}
	x.Notes = append(x.Notes, placementWarnings(req, state, chosen.engine)...)
	return &x, nil
}

// planMoves tells what an errand would do about a wish, and holds nothing.
func (p *Placer) planMoves(ctx context.Context, wish Wish) (plan, error) {
	if err := p.foresee(ctx, wish); err != nil {
		return plan{}, err
	}
	planner := p.newPlanner(wish)
	planner.examine(ctx)
	return planner.plan(ctx)
}

// waitNote tells what awaitRoom would do with a request for which there is no room.
func (p *Placer) waitNote(req *request, refused choice) string {
	ahead := len(p.config.Ledger.Waiting())
	switch {
	case p.config.Ledger.Possible(refused.scheduler.Prospects(refused.Request)) == "":
		return "It would not wait, as no node would fit even if it were empty."
	case ahead >= p.config.MaxWaiting:
		return "It could not wait, as the queue is full (the manager's --max-waiting)."
	}
	return fmt.Sprintf("It would wait for room, for up to %s (%s), as number %d in the queue.",
		req.spec.Placement.Wait, label.Wait, ahead+1)
}

func strategyInForce(s *scheduler.Scheduler) string {
	if !s.Uses("strategy") {
		return "off"
	}
	return s.Strategy()
}

// explain words a choice for users.
func explain(req *request, chosen choice) report.Explanation {
	x := report.Explanation{
		Container: req.Name,
		Image:     req.spec.Image,
		Strategy:  cmp.Or(req.spec.Placement.Strategy, strategyInForce(chosen.scheduler)),
		Recorded:  !req.dryRun,
		DecidedAt: time.Now(),
		Nodes:     []report.Verdict{},
		Trace:     []report.Step{},
	}
	d := chosen.Decision
	if d == nil {
		return x
	}
	x.Examined, x.Fitting, x.Notes = d.Examined, d.Fitting, d.Warnings
	if d.Node != nil {
		x.Node, x.GPUs = d.Verdicts[0].Node, d.Container.GPUs.IDs
	}
	x.Reason = reasonFor(d)
	for _, v := range d.Verdicts {
		verdict := report.Verdict{Node: v.Node, Refusal: v.Refusal, LostOn: string(v.LostOn), Total: v.Total}
		for _, score := range v.Scores {
			verdict.Scores = append(verdict.Scores,
				report.Score{Priority: score.Priority, Tier: string(score.Tier), Value: score.Value, Weight: score.Weight})
		}
		x.Nodes = append(x.Nodes, verdict)
	}
	if first := slices.IndexFunc(x.Nodes, func(v report.Verdict) bool { return v.Refusal != "" }); first >= 0 {
		// The scheduler lists the refused nodes in the order in which they happened to join.
		slices.SortFunc(x.Nodes[first:], func(a, b report.Verdict) int { return cmp.Compare(a.Node, b.Node) })
	}
	for _, step := range d.Trace {
		x.Trace = append(x.Trace, report.Step{Name: step.Name, Seconds: step.Duration.Seconds()})
	}
	return x
}

// advantages says how the winner stands to a node that lost on a tier.
var advantages = map[strategy.Tier]string{
	strategy.Health:         "%s has failed fewer calls lately than %s",
	strategy.Memory:         "%s has memory to spare, and %s is nearly out of it",
	strategy.Soft:           "%s meets more of them than %s",
	strategy.Locality:       "%s is the better place for its group or its ports than %s",
	strategy.ReservedMemory: "%s has memory that nobody has reserved, and %s hardly any",
	strategy.StrandedGPUs:   "on %s it leaves fewer GPUs that likely jobs could not use than on %s",
	strategy.GPUFit:         "it leaves fewer GPUs over on %s than on %s",
	strategy.WeightedSum:    "%s scores higher than %s",
	strategy.TieBreak:       "%s and %s score about the same, so what they already run counts",
}

// reasonFor says in words what decided between the winner and the next best.
func reasonFor(d *scheduler.Decision) string {
	switch d.Fitting {
	case 0:
		return ""
	case 1:
		return "No other node fits."
	}
	winner, next := d.Verdicts[0].Node, d.Verdicts[1]
	if next.LostOn == "" {
		return winner + " wins a tie: nodes that have the image go first, and then they take turns."
	}
	return fmt.Sprintf("Decided by %s: %s.", next.LostOn, fmt.Sprintf(advantages[next.LostOn], winner, next.Node))
}
