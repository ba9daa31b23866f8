package placement

import (
	"cmp"
	"context"
	"errors"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// maxRelocations bounds the moves that one request can cause. It needs a second only if another request has taken the
// room that the first was for.
const maxRelocations = 3

// An Errand keeps the things that one request needs in place, and has them moved if the request cannot be met where
// they are. After a move it keeps all other requests from them until End, so two requests that want the same things on
// different nodes are served one after the other. It is not safe for concurrent use.
type Errand struct {
	p           *Placer
	hold        *locality.Hold
	relocations int
}

// NewErrand returns an errand that holds nothing. The caller must End it.
func (p *Placer) NewErrand() *Errand { return &Errand{p: p} }

// Use waits until none of the things is moving, and keeps them in place. It may give up what the errand held before.
func (r *Errand) Use(ctx context.Context, things move.Things) error {
	return r.enter(ctx, things.Subjects(), nil)
}

func (r *Errand) enter(ctx context.Context, use, take []string) (err error) {
	if !r.hold.Covers(use, take) {
		r.hold.Release()
		r.hold, err = r.p.config.Gate.Enter(ctx, use, take)
	}
	return err
}

// End lets the things move again. The errand can be used anew.
func (r *Errand) End() {
	r.hold.Release()
	r.hold, r.relocations = nil, 0
}

// A Wish is what a request wants of a move.
type Wish struct {
	// Things are to be on one node.
	move.Things
	// Refusal, if set, says why the request cannot be met where they are.
	Refusal error
	// Starting, if set, is the one of the containers that is about to run, and so needs room.
	Starting *view.Container
	// Avoid, if set, is a node on which the request cannot be met.
	Avoid *view.Engine

	// create is set if the things are for a new container.
	create *needs
	// These are set if a user has asked for the move.
	from, target *view.Engine
	progress     Progress
}

// Relocate moves things so that a wish can be met. If it returns nil, the request is worth another try. Otherwise it
// returns the refusal for the client.
func (r *Errand) Relocate(ctx context.Context, wish Wish) error {
	return wish.refuse(r.relocate(ctx, wish))
}

func (r *Errand) relocate(ctx context.Context, wish Wish) error {
	if err := r.p.foresee(ctx, wish); err != nil { // A wish that cannot be met keeps nobody waiting.
		return err
	}
	if r.relocations++; r.relocations > maxRelocations {
		return fault.Conflict("other requests keep taking the node to which it could move: try again")
	}
	if r.p.config.Leadership.Term() == nil {
		return fault.Unavailable("nothing can move while the managers have no primary")
	}
	planner, err := r.take(ctx, wish)
	if err != nil {
		return err
	}
	planner.examine(ctx)
	var failure error
	for range maxRelocations {
		plan, err := planner.plan(ctx)
		if err != nil {
			return cmp.Or(failure, err)
		}
		moved, err := r.p.carryOut(ctx, wish, plan)
		if moved > 0 || !errors.Is(err, agent.ErrTarget) || ctx.Err() != nil {
			return err
		}
		failure = cmp.Or(failure, err)
		planner.exclude(plan.to)
	}
	return failure
}

// foresee fails if the view is enough to show that no move can meet a wish.
func (p *Placer) foresee(ctx context.Context, wish Wish) error {
	_, err := p.newPlanner(wish).plan(ctx)
	switch impossible := p.config.Mover.Possible(); {
	case impossible == nil:
		return err
	case err != nil && wish.Refusal != nil:
		return errFutile
	default:
		return fault.Also(impossible, errNoMoves)
	}
}

// take waits until nobody else uses what a wish may move or place, and returns a planner for the things as they are
// then. The others may have tied more to them meanwhile.
func (r *Errand) take(ctx context.Context, wish Wish) (*planner, error) {
	for {
		planner := r.p.newPlanner(wish)
		use, take := wish.Subjects(), planner.loose()
		if r.hold.Covers(use, take) {
			return planner, nil
		}
		if err := r.enter(ctx, use, take); err != nil {
			return nil, err
		}
	}
}

// obstacle says why a bundle cannot move for this wish, or returns nil.
func (w Wish) obstacle(b *move.Bundle) error {
	if w.target != nil {
		return b.Obstacle
	}
	return b.Unasked()
}

// carryOut makes the moves of a plan, and returns how many have succeeded.
func (p *Placer) carryOut(ctx context.Context, wish Wish, plan plan) (moved int, err error) {
	for _, b := range plan.moving {
		order := move.Order{Bundle: b, To: plan.to}
		order.Create = func(ctx context.Context, c *move.Container) (*view.Container, error) {
			return p.createCopy(ctx, wish, b, c, plan.to)
		}
		if wish.target != nil {
			order.Revise = func(home *store.Home) { p.forgetUnmet(home, plan.to) }
			order.Progress = wish.progress.begin(b, plan.to)
		}
		if err := p.config.Mover.Move(ctx, order); err != nil {
			return moved, err
		}
		wish.progress.say("Moved %s to %s", b, plan.to.Name())
		moved++
	}
	return moved, nil
}
