package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
	// placeable has the subjects of the wish's volumes and networks that go by their containers, or will.
	placeable []string
	// needs is the new container's, or an empty one's. Examine adds what each bundle asks of a node other than its own.
	needs needs
	// images has those of each bundle's containers.
	images map[*move.Bundle][]node.Image
}

// newPlanner does no I/O. Until examine, the planner takes the bundles to be empty, and to ask nothing of a node.
func (p *Placer) newPlanner(wish Wish) *planner {
	pl := &planner{
		Placer: p, wish: wish, bundles: p.config.Mover.Gather(wish.Things, wish.from),
		placeable: p.config.Mover.Placeable(wish.Things), images: map[*move.Bundle][]node.Image{},
	}
	pl.needs = pl.unheldNeeds()
	if c := wish.Starting; c != nil {
		running := DescribeRunning(c, p.config.Rules)
		pl.require("had no room for container "+c.Name, func(n *node.Node) bool {
			return n.ID != c.Engine.ID || ledger.HasRoom(n, running)
		})
	}
	if avoid := wish.Avoid; avoid != nil {
		pl.require("had the container", func(n *node.Node) bool { return n.ID != avoid.ID })
	}
	return pl
}

// unheldNeeds returns what the request would need if all its things could be anywhere.
func (pl *planner) unheldNeeds() needs {
	if pl.wish.create == nil {
		return needs{Order: ledger.Order{Scheduler: pl.Scheduler()}}
	}
	n := *pl.wish.create
	n.Requirements, n.locality = slices.Clip(n.Requirements), slices.Clone(n.locality)
	for i, need := range n.locality {
		if slices.Contains(pl.placeable, need.Subject) {
			n.locality[i].Nodes = nil
		}
	}
	n.Dependencies = nil
	n.Affinities = withoutCompanions(n.Affinities, pl.wish.Containers)
	return n
}

// anchors returns the bundles that cannot move.
func (pl *planner) anchors() []*move.Bundle {
	return slices.DeleteFunc(slices.Clone(pl.bundles), func(b *move.Bundle) bool { return pl.wish.obstacle(b) == nil })
}

// loose returns the subjects of all that a plan may move, or give its first node.
func (pl *planner) loose() []string {
	loose, anchored := slices.Clone(pl.placeable), map[string]bool{}
	for _, b := range pl.bundles {
		for _, subject := range b.Things().Subjects() {
			if pl.wish.obstacle(b) == nil {
				loose = append(loose, subject)
			} else {
				anchored[subject] = true
			}
		}
	}
	return slices.DeleteFunc(loose, func(subject string) bool { return anchored[subject] })
}

// examine asks the engines about the bundles, and the agents for their weights. A failure becomes a bundle's obstacle.
func (pl *planner) examine(ctx context.Context) {
	// Each step may find an obstacle, so this is asked again before the next.
	mayMove := func(b *move.Bundle) bool { return pl.wish.obstacle(b) == nil && b.From != pl.wish.target }
	_ = fanout.Each(pl.bundles, view.Concurrency, func(b *move.Bundle) error {
		if mayMove(b) {
			pl.config.Mover.Examine(ctx, b)
		}
		if mayMove(b) {
			pl.config.Mover.Weigh(ctx, b, pl.wish.target != nil)
		}
		return nil
	})
	var guests []guest
	for _, b := range pl.bundles {
		if mayMove(b) {
			guests = append(guests, pl.requireFor(ctx, b)...)
		}
	}
	pl.requireRoom(guests)
}

func (pl *planner) require(unmet string, met func(*node.Node) bool) {
	pl.needs.Requirements = append(pl.needs.Requirements, node.Requirement{Unmet: unmet, Met: met})
}

// exclude passes over a node to which a move has failed.
func (pl *planner) exclude(e *view.Engine) {
	pl.require("failed the move", func(n *node.Node) bool { return n.ID != e.ID })
}

// A guest is a container that would come to a node, unless it is there already.
type guest struct {
	node.Request
	at string // the ID of its node; empty for a new container
}

// requireFor adds what a bundle asks of its next node, and returns its containers.
func (pl *planner) requireFor(ctx context.Context, b *move.Bundle) (guests []guest) {
	for _, c := range b.Containers {
		r, err := pl.requestOfCopy(ctx, pl.wish, b, c)
		if err != nil {
			b.Obstacle = fault.Conflict("container %s cannot leave node %s: %v", c.Name, b.From.Name(), err)
			return nil
		}
		guests, pl.images[b] = append(guests, guest{r, b.From.ID}), append(pl.images[b], r.Image)
	}
	require := func(unmet string, met func(*node.Node) bool) {
		pl.require(unmet, func(n *node.Node) bool { return n.ID == b.From.ID || met(n) })
	}
	for _, condition := range pl.config.Mover.Conditions(b) {
		require(condition.Unmet, onEngine(pl.config.Engines, condition.Met))
	}
	for _, g := range guests {
		r, prospect := &g.Request, pl.needs.Scheduler.Prospects(&g.Request)
		require("failed the constraints of "+b.Member(g.Name), func(n *node.Node) bool { return ledger.Allows(r, n) })
		require("could not take "+b.Member(g.Name), func(n *node.Node) bool { return prospect(n) == scheduler.Now })
	}
	for _, v := range b.Volumes {
		if r, err := rememberedBy(pl.config.Volumes.Homes.Home(v.Name)); err == nil && pl.wish.target == nil {
			require(fmt.Sprintf("failed the constraints of the containers that have written to volume %s "+
				"(`shoal volume move %[1]s NODE` overrides them)", v.Name),
				func(n *node.Node) bool { return ledger.Allows(&r, n) })
		}
	}
	return guests
}

// requireRoom asks for room for all the containers at once. Other requirements have tried each on its own.
func (pl *planner) requireRoom(guests []guest) {
	if pl.wish.create != nil {
		guests = append(guests, guest{Request: pl.needs.Request})
	}
	if len(guests) < 2 {
		return
	}
	met := func(n *node.Node) bool {
		var empty, together node.Node
		gpus := 0
		for _, g := range guests {
			if g.at == n.ID {
				continue
			}
			repels := func(e node.Expression) bool { return !e.Soft() && empty.MeetsAffinity(e) && !together.MeetsAffinity(e) }
			if slices.ContainsFunc(g.Affinities, repels) || !ledger.HasRoom(&together, &node.Container{Ports: g.Ports}) {
				return false
			}
			together.Add(&g.Container)
			gpus += g.GPUs.On(n)
		}
		return together.Containers() < 2 ||
			ledger.HasRoom(n, &node.Container{Resources: together.Reserved()}) && gpus <= n.FreeGPUs()
	}
	pl.needs.Requirements = append(pl.needs.Requirements, node.Requirement{
		Unmet: "could not take all the containers that must be together", Transient: true, Met: met,
	})
}

// starts reports whether the wish needs room for a container to run.
func (w Wish) starts(c *view.Container) bool {
	return w.Starting != nil && w.Starting.PublicID() == c.PublicID()
}

// plan tries the nodes that have some of the things, and then the others.
func (pl *planner) plan(ctx context.Context) (plan, error) {
	switch anchors := pl.anchors(); {
	case ctx.Err() != nil:
		return plan{}, ctx.Err()
	case pl.wish.target != nil:
		if at := slices.IndexFunc(anchors, func(b *move.Bundle) bool { return b.From != pl.wish.target }); at >= 0 {
			return plan{}, anchors[at].Obstacle
		}
		return pl.planFor(ctx, pl.wish.target)
	case len(anchors) > 1:
		return plan{}, move.Stalemate(anchors)
	case len(anchors) == 1:
		return pl.planAround(ctx, anchors[0])
	}
	slices.SortStableFunc(pl.bundles, func(a, b *move.Bundle) int {
		return cmp.Or(cmp.Compare(pl.cost(a.From), pl.cost(b.From)), cmp.Compare(len(b.Names()), len(a.Names())))
	})
	for _, b := range pl.bundles {
		if made, err := pl.planFor(ctx, b.From); err == nil || errors.Is(err, errWhole) {
			return made, err
		}
	}
	return pl.planFor(ctx, nil)
}

// planAround takes the things to the one bundle that cannot move. If its node will not do, the refusal says how to free
// that bundle, unless no other node would do either.
func (pl *planner) planAround(ctx context.Context, anchor *move.Bundle) (plan, error) {
	made, err := pl.planFor(ctx, anchor.From)
	if _, refused := errors.AsType[*refusedPlanError](err); !refused || errors.Is(err, errWhole) {
		return made, err
	}
	why := anchor.Unasked()
	if _, anywhere := pl.chooser.choose(ctx, new(pl.needs), dryRun); anywhere != nil {
		why = pl.wish.wordRefusal(nil, nil, anywhere)
	} else if len(pl.bundles) > 1 {
		why = fault.Conflict("%v; %v", err, why)
	}
	return plan{}, keepDecision(why, err)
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
			isImage := func(held *view.Image) bool { return slices.Contains(image.Refs, held.Fingerprint) }
			if !slices.ContainsFunc(e.Mirror.Images(), isImage) {
				missing[image.Name] = image.Size
			}
		}
	}
	for _, size := range missing {
		bytes += size
	}
	return bytes
}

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
		return plan{}, fault.Also(pl.wish.wordRefusal(e, chosen.Decision, err), &refusedPlanError{chosen, err})
	}
	if n.image != nil && !n.image.RunsOn(chosen.engine) && !pl.config.Rules.Classic && !pl.wish.create.DryRun {
		return plan{}, fault.Also(n.image.MissingOn(chosen.engine), errWhole) // Its client pulls before anything moves.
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

// report says what the plan would move.
func (p plan) report() (moves []report.Moving) {
	for _, b := range p.moving {
		moves = append(moves, report.Moving{Things: b.Names(), From: b.From.Name(), To: p.to.Name(), Bytes: b.Bytes()})
	}
	return moves
}
