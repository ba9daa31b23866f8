package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// place chooses a node, and holds what the container needs there until release.
func (c *Cluster) place(ctx context.Context, job *creation) (held *claim, release func(), err error) {
	claimWithImage := func(job *creation, req node.Request) (e *engine.Engine, err error) {
		if held, err = c.placeWithImage(job, req); err != nil {
			return nil, err
		}
		return held.engine(), nil
	}
	unpin, err := c.decideTied(ctx, job.bid, job.ties, func(located []locality.Located) (*engine.Engine, error) {
		return c.chooseAmong(job, located, claimWithImage)
	})
	if err != nil {
		return nil, nil, err
	}
	return held, func() {
		c.ledger.release(held)
		unpin()
	}, nil
}

// decideTied has choose find a node with the ties where they are, and pins them to it.
func (c *Cluster) decideTied(ctx context.Context, b *bid, ties []locality.Need, choose func([]locality.Located) (*engine.Engine, error)) (unpin func(), err error) {
	err = c.decide(ctx, b, func() (err error) {
		unpin, err = c.ties.Hold(ties, choose)
		return err
	})
	return unpin, err
}

// chooseAmong binds the job's request by its ties, and has choose find a node for the
// first reading of it that can be met.
func (c *Cluster) chooseAmong(
	job *creation, located []locality.Located, choose func(*creation, node.Request) (*engine.Engine, error),
) (chosen *engine.Engine, err error) {
	req := *job.request
	if err := c.honour(&req, located, job.bid.ticket != nil); err != nil {
		return nil, err
	}
	for _, reading := range c.readings(req) {
		if chosen, err = choose(job, reading); !isRefusal(err) {
			break
		}
	}
	return chosen, withWayOut(err, located)
}

// placeWithImage claims a node that can get the image. If only the image is in
// the way, the answer is the 404 on which clients pull with their credentials.
func (c *Cluster) placeWithImage(job *creation, req node.Request) (*claim, error) {
	if len(job.image.Candidates()) > 0 {
		if held, err := c.ledger.place(job.bid, c.runnable(req, job.image)); !isRefusal(err) {
			return held, err
		}
	}
	e, err := c.ledger.consider(job.bid, req)
	if err != nil {
		return nil, err
	}
	if job.image.RunsOn(e) { // room was made between the two looks
		return c.placeWithImage(job, req)
	}
	if err := job.image.MissingOn(e); !c.config.Classic || !errdefs.IsNotFound(err) {
		return nil, err
	}
	return c.ledger.place(job.bid, req) // and that node pulls
}

// considerWithImage is placeWithImage for a dry run, which takes a pull for granted.
func (c *Cluster) considerWithImage(job *creation, req node.Request) (*engine.Engine, error) {
	if e, err := c.ledger.consider(job.bid, c.runnable(req, job.image)); !isRefusal(err) {
		return e, err
	}
	return c.ledger.consider(job.bid, req)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*scheduler.FitError](err)
	return refused
}

// readings returns the ways to read a request, to be tried in turn. Classic Swarm
// met all of a request's soft expressions, or none.
func (c *Cluster) readings(req node.Request) []node.Request {
	if !c.config.Classic {
		return []node.Request{req}
	}
	all, none := req, req
	for _, kind := range [][2]*[]node.Expression{
		{&all.Constraints, &none.Constraints}, {&all.Affinities, &none.Affinities}, {&all.Whitelists, &none.Whitelists},
	} {
		var hardened []node.Expression
		for _, expression := range *kind[0] {
			hardened = append(hardened, expression.Hard())
		}
		*kind[0], *kind[1] = hardened, slices.DeleteFunc(slices.Clone(*kind[1]), node.Expression.Soft)
	}
	return []node.Request{all, none}
}
