package placement

import (
	"cmp"
	"context"
	"errors"
	"slices"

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

// errApart marks a request that needs things which are on different nodes.
var errApart = errors.New("the things are on different nodes")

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
	r.hold = nil
}

// A Wish is what a request wants of a move.
type Wish struct {
	// Things are to be on one node.
	move.Things
	// Starting, if set, is the one of the containers that is about to run, and so needs room.
	Starting *view.Container
	// Avoid, if set, is a node on which the request cannot be met.
	Avoid *view.Engine

	// create is set if the things are for a new container.
	create *needs
	// These are set if a user has asked for the move.
	target   *view.Engine
	volume   *view.Resource
	progress Progress
}

// Relocate moves things so that a wish can be met. If it returns nil, the request is worth another try. Otherwise
// nothing that the request needs has moved, or the error says so.
func (r *Errand) Relocate(ctx context.Context, wish Wish) error {
	if r.relocations++; r.relocations > maxRelocations {
		return fault.Conflict("other requests keep taking the node to which it could move: try again")
	}
	if err := r.p.config.Mover.Possible(); err != nil {
		return err
	}
	if r.p.config.Leadership.Term() == nil {
		return fault.Unavailable("nothing can move while the managers have no primary")
	}
	bundles, err := r.take(ctx, wish)
	if err != nil {
		r.relocations--
		return err
	}
	planner, err := r.p.newPlanner(ctx, wish, bundles, true)
	if err != nil {
		return err
	}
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

// take holds all that a wish may move, and returns the bundles as they are once nobody else uses them. It keeps nobody
// waiting for a wish that cannot be met.
func (r *Errand) take(ctx context.Context, wish Wish) ([]*move.Bundle, error) {
	for first := true; ; first = false {
		bundles := r.p.gather(wish)
		use, take := wish.Subjects(), r.p.beingPlaced(wish, bundles)
		waitsForCreate := len(take) > 0
		for _, b := range bundles {
			if wish.obstacle(b) == nil {
				take = append(take, b.Things().Subjects()...)
			}
		}
		if len(take) > 0 && r.hold.Covers(use, take) || len(take) == 0 && !first {
			return bundles, nil
		}
		if first && !waitsForCreate {
			planner, err := r.p.newPlanner(ctx, wish, bundles, false)
			if err == nil {
				_, err = planner.plan(ctx)
			}
			if err != nil {
				return nil, err
			}
		}
		if err := r.enter(ctx, use, take); err != nil {
			return nil, err
		}
	}
}

func (p *Placer) gather(wish Wish) []*move.Bundle {
	if wish.volume != nil {
		return p.config.Mover.GatherVolume(wish.volume)
	}
	return p.config.Mover.Gather(wish.Things)
}

// beingPlaced returns the subjects of the things that are on no node yet, but that another create is giving one.
func (p *Placer) beingPlaced(wish Wish, bundles []*move.Bundle) []string {
	var placed []string
	for _, b := range bundles {
		if b.Obstacle != nil { // Its lists are incomplete, and it decides the node anyway.
			placed = append(placed, wish.subjectsOn(p.config.Pins, b.From)...)
		}
		placed = append(placed, b.Things().Subjects()...)
	}
	return slices.DeleteFunc(wish.Subjects(), func(subject string) bool {
		return slices.Contains(placed, subject) || len(p.config.Pins.Pinned(subject)) == 0
	})
}

// subjectsOn returns the subjects of the things that creates under way need on e.
func (w Wish) subjectsOn(pins *locality.Pins, e *view.Engine) []string {
	return slices.DeleteFunc(w.Subjects(), func(subject string) bool { return !slices.Contains(pins.Pinned(subject), e) })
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
