package cluster

import (
	"context"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// autoRemove removes a container with --rm whose start the manager has refused, as its engine
// does when a start fails. The docker CLI waits for that removal before it shows the error.
func (c *Cluster) autoRemove(ctx context.Context, container *engine.Container, refusal error) {
	if !errdefs.IsConflict(refusal) && !errdefs.IsPermissionDenied(refusal) { // after any other, the start may be sent again
		return
	}
	e, path := container.Engine, "/containers/"+container.ID
	inspected, err := e.FetchJSON(ctx, engine.Call{Path: path + "/json"})
	if err != nil || !inspected.Get("HostConfig.AutoRemove").Bool() {
		return
	}
	// Without force, the engine spares one that runs.
	_, err = e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: path, Query: url.Values{"v": {"1"}}})
	c.Changed(ctx, container, err == nil)
}
