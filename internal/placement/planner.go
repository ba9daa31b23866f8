package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A plan is where some things are to be, and what must move for that.
type plan struct {
	to     *view.Engine
	moving []*move.Bundle
	chosen choice
}

// planner finds the node that can take all the things of one wish, and to which the fewest bytes must move.
type planner struct {
	*Placer
	wish    Wish
	bundles []*move.Bundle
	// needs is the new container's, or an empty one's, with what each bundle asks of a node other than its own.
	needs needs
	// images has those of each bundle's containers.
	images map[*move.Bundle][]node.Image
}

// newPlanner asks the engines about the bundles. With weigh it also asks the agents, which may have to walk a volume.
func (p *Placer) newPlanner(ctx context.Context, wish Wish, bundles []*move.Bundle, weigh bool) (*planner, error) {
	pl := &planner{Placer: p, wish: wish, bundles: bundles, images: map[*move.Bundle][]node.Image{}}
	if _, err := pl.anchor(); err != nil {
		return nil, err
	}
	pl.needs = pl.unheldNeeds()
	var loads []load
	for _, b := range bundles {
		if wish.obstacle(b) == nil {
			p.config.Mover.Examine(ctx, b)
		}
		if wish.obstacle(b) == nil {
			loads = append(loads, pl.requireFor(ctx, b)...)
		}
	}
	pl.requireRoom(loads)
	if _, err := pl.anchor(); err != nil || !weigh {
		return pl, err
	}
	_ = fanout.Each(bundles, len(bundles)+1, func(b *move.Bundle) error { // A failure becomes the bundle's obstacle.
		if wish.obstacle(b) == nil && b.From != wish.target {
			p.config.Mover.Weigh(ctx, b, wish.target != nil)
		}
		return nil
	})
	return pl, ctx.Err()
}

// anchor returns the bundle that cannot move, if there is one. It fails if there are several.
func (pl *planner) anchor() (*move.Bundle, error) {
	var anchors []*move.Bundle
	var reasons []string
	for _, b := range pl.bundles {
		if obstacle := pl.wish.obstacle(b); obstacle != nil {
			anchors, reasons = append(anchors, b), append(reasons, obstacle.Error())
		}
	}
	switch {
	case len(anchors) == 0:
		return nil, nil
	case len(anchors) > 1:
		return nil, fault.Conflict("%s", strings.Join(reasons, "; and "))
	case anchors[0].From == pl.wish.Avoid, pl.wish.target != nil && anchors[0].From != pl.wish.target:
		return nil, pl.wish.obstacle(anchors[0])
	}
	return anchors[0], nil
}

// unheldNeeds returns what the request would need if all its things could be anywhere.
func (pl *planner) unheldNeeds() needs {
	if pl.wish.create == nil {
		return needs{Order: ledger.Order{Scheduler: pl.Scheduler()}}
	}
	n := *pl.wish.create
	n.Requirements = slices.Clip(n.Requirements)
	n.free(pl.bundles...)
	n.Dependencies = nil
	n.Affinities = withoutCompanions(n.Affinities, pl.wish.Containers)
	return n
}

func (pl *planner) require(unmet string, met func(*node.Node) bool) {
	pl.needs.Requirements = append(pl.needs.Requirements, node.Requirement{Unmet: unmet, Met: met})
}

// exclude passes over a node to which a move has failed.
func (pl *planner) exclude(e *view.Engine) {
	pl.require("failed the move", func(n *node.Node) bool { return n.ID != e.ID })
}

// load is what a container would take of any node but the one where it is counted already.
type load struct {
	node.Container
	countedOn string
}

// requireFor adds what a bundle asks of its next node, and returns the room that it would take there.
func (pl *planner) requireFor(ctx context.Context, b *move.Bundle) (loads []load) {
	require := func(unmet string, met func(*node.Node) bool) {
		pl.require(unmet, func(n *node.Node) bool { return n.ID == b.From.ID || met(n) })
	}
	for _, condition := range pl.config.Mover.Conditions(b) {
		require(condition.Unmet, onEngine(pl.config.Engines, condition.Met))
	}
	for _, v := range b.Volumes {
		home := pl.config.Volumes.Homes.Home(v.Name)
		if r, err := rememberedBy(home); err == nil && pl.wish.target == nil {
			require("failed the constraints of the containers that have written to volume "+v.Name+
				" (`shoal volume move` overrides them)", func(n *node.Node) bool { return ledger.Allows(&r, n) })
		}
	}
	for _, c := range b.Containers {
		r, err := pl.requestOfCopy(ctx, pl.wish, b, c)
		if err != nil {
			b.Obstacle = fault.Conflict("container %s cannot leave node %s: %v", c.Name, b.From.Name(), err)
			return nil
		}
		require("failed the constraints of container "+c.Name, func(n *node.Node) bool { return ledger.Allows(&r, n) })
		prospect := pl.needs.Scheduler.Prospects(&r)
		require("could not take container "+c.Name, func(n *node.Node) bool { return prospect(n) == scheduler.Now })
		pl.images[b] = append(pl.images[b], r.Image)
		if !pl.wish.starts(c.Container) {
			loads = append(loads, load{r.Container, b.From.ID})
		}
	}
	return loads
}

// requireRoom asks for room for all the containers at once.
func (pl *planner) requireRoom(loads []load) {
	if c := pl.wish.Starting; c != nil {
		running := DescribeRunning(c, pl.config.Rules)
		pl.require("had no room for container "+c.Name, func(n *node.Node) bool {
			return n.ID != c.Engine.ID || ledger.HasRoom(n, running)
		})
		running.GPUs = node.GPUs{Count: running.GPUs.Number(), All: running.GPUs.All}
		loads = append(loads, load{Container: *running})
	}
	if avoid := pl.wish.Avoid; avoid != nil {
		pl.require("had the container", func(n *node.Node) bool { return n.ID != avoid.ID })
	}
	if len(loads) == 0 {
		return
	}
	own := pl.needs.Container
	pl.needs.Requirements = append(pl.needs.Requirements, node.Requirement{
		Unmet: "had no room for all the containers that must be together", Transient: true,
		Met: func(n *node.Node) bool {
			all, gpus, comes := node.Container{Resources: own.Resources}, own.GPUs.On(n), false
			for _, l := range loads {
				if l.countedOn != n.ID {
					all.Resources, gpus, comes = all.Resources.Plus(l.Resources), gpus+l.GPUs.On(n), true
				}
			}
			return !comes || ledger.HasRoom(n, &all) && gpus <= n.FreeGPUs()
		},
	})
}

// starts reports whether the wish needs room for a container to run.
func (w Wish) starts(c *view.Container) bool {
	return w.Starting != nil && w.Starting.PublicID() == c.PublicID()
}

// plan tries the nodes that have some of the things, and then the others.
func (pl *planner) plan(ctx context.Context) (plan, error) {
	anchor, err := pl.anchor()
	switch {
	case err != nil:
		return plan{}, err
	case pl.wish.target != nil:
		return pl.planFor(ctx, pl.wish.target)
	case anchor != nil:
		made, err := pl.planFor(ctx, anchor.From)
		if err != nil && !errors.Is(err, errNeedsPull) {
			return plan{}, pl.withObstacle(err, anchor)
		}
		return made, err
	}
	slices.SortStableFunc(pl.bundles, func(a, b *move.Bundle) int {
		return cmp.Or(cmp.Compare(pl.cost(a.From), pl.cost(b.From)), cmp.Compare(len(b.Names()), len(a.Names())))
	})
	for _, b := range pl.bundles {
		if made, err := pl.planFor(ctx, b.From); err == nil || errors.Is(err, errNeedsPull) {
			return made, err
		}
	}
	return pl.planFor(ctx, nil)
}

// withObstacle says what holds the things to a node that will not do. Why it will not is worth saying only if the
// request has not been told so already.
func (pl *planner) withObstacle(refusal error, anchor *move.Bundle) error {
	if len(pl.bundles) == 1 {
		return pl.wish.obstacle(anchor)
	}
	return fault.Conflict("%v; and the rest cannot go there: %v", pl.wish.obstacle(anchor), refusal)
}

// cost returns the bytes that must move if the things are to be on e. Those of a missing image count too.
func (pl *planner) cost(e *view.Engine) (bytes int64) {
	missing := map[string]int64{}
	for _, b := range pl.bundles {
		if b.From == e {
			continue
		}
		bytes += b.Bytes()
		for _, image := range pl.images[b] {
			if !slices.ContainsFunc(e.Mirror.Images(), func(held *view.Image) bool { return slices.Contains(image.Refs, held.Fingerprint) }) {
				missing[image.Name] = image.Size
			}
		}
	}
	for _, size := range missing {
		bytes += size
	}
	return bytes
}

// errNeedsPull marks a create whose client must pull its image before anything moves.
var errNeedsPull = errors.New("the image is missing")

// planFor returns the plan that takes the things to one node or, if that is nil, to the scheduler's choice.
func (pl *planner) planFor(ctx context.Context, e *view.Engine) (plan, error) {
	n := pl.needs
	if e != nil {
		n.Requirements = slices.Concat(n.Requirements, []node.Requirement{{
			Unmet: "needed more to be moved", Met: func(n *node.Node) bool { return n.ID == e.ID },
		}})
	}
	chosen, err := pl.chooser.choose(ctx, &n, dryRun)
	if err != nil {
		return plan{}, refusalOf(e, chosen.Decision, err)
	}
	if n.image != nil && !n.image.RunsOn(chosen.engine) && !pl.config.Rules.Classic && !pl.wish.create.DryRun {
		return plan{}, fault.Also(n.image.MissingOn(chosen.engine), errNeedsPull)
	}
	made := plan{to: chosen.engine, chosen: chosen}
	var bytes int64
	for _, b := range pl.bundles {
		if b.From == made.to || len(b.Names()) == 0 {
			continue
		}
		made.moving, bytes = append(made.moving, b), bytes+b.Bytes()
		if limit := pl.config.Mover.Limit; bytes > limit && pl.wish.target == nil {
			return plan{}, b.TooLarge(limit)
		}
	}
	return made, nil
}

// refusalOf says why one node will not do or, if that is nil, why none will.
func refusalOf(e *view.Engine, d *scheduler.Decision, err error) error {
	unfit, isUnfit := errors.AsType[*scheduler.FitError](err)
	if !isUnfit {
		return err
	}
	if e != nil && d != nil {
		if at := slices.IndexFunc(d.Verdicts, func(v scheduler.Verdict) bool { return v.Node == e.Name() }); at >= 0 {
			return fault.Conflict("node %s %s", e.Name(), d.Verdicts[at].Refusal)
		}
	}
	var reasons []string
	for _, r := range unfit.Refusals {
		reasons = append(reasons, fmt.Sprintf("%d %s", len(r.Nodes), r.Reason))
	}
	return fault.Conflict("no move would help: %s", strings.Join(reasons, ", "))
}

// report says what the plan would move.
func (p plan) report() (moves []report.Moving) {
	for _, b := range p.moving {
		moves = append(moves, report.Moving{Things: b.Names(), From: b.From.Name(), To: p.to.Name(), Bytes: b.Bytes()})
	}
	return moves
}
