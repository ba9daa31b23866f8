package cluster

import (
	"context"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// confirm makes a new container one that the cluster answers for, and returns warnings. If
// another manager may have become the primary meanwhile, and given out the same name or
// room, it removes the container instead.
func (c *Cluster) confirm(ctx context.Context, claim *claim, job *creation, id string) (warnings []string, err error) {
	e := claim.engine()
	if err = c.config.Store.Verify(ctx, job.reign.term); err == nil && job.task != nil {
		job.task.Image = job.image.UsedOn(e)
		if made := e.Container(id); made == nil {
			err = fault.Unavailable("node %s stopped answering, so container %s could not be recorded for rescheduling", e.Name(), claim.name)
		} else {
			warnings, err = job.reign.rescheduler.Register(ctx, *job.task, made)
		}
	}
	if err != nil {
		return nil, c.undoFor(ctx, claim, id, err)
	}
	return warnings, nil
}

// undoFor removes a new container because of an error, and returns what to tell the client.
func (c *Cluster) undoFor(ctx context.Context, claim *claim, id string, cause error) error {
	if c.undoCreate(ctx, claim, id) != nil {
		return fault.Unavailable("%v; container %s may be left on node %s, and should be removed", cause, claim.name, claim.engine().Name())
	}
	return cause
}

// undoCreate removes a container that no client has been told of.
func (c *Cluster) undoCreate(ctx context.Context, claim *claim, id string) error {
	e := claim.engine()
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"v": {"1"}}})
	if err != nil && !errdefs.IsNotFound(err) {
		c.ledger.doubt(claim)
		return err
	}
	e.Forget(id)
	return nil
}
