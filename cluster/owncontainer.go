package cluster

import (
	"context"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// findForGateway is find for a replica that may not have heard of a new container yet. Its gateway
// has to make way only for one on this machine, so only this machine's engine is asked.
func (c *Cluster) findForGateway(ctx context.Context, ref string) (*engine.Container, error) {
	if container, err := c.find(ref); err == nil {
		return container, nil
	}
	ctx, cancel := context.WithTimeout(ctx, viewLag)
	defer cancel()
	for _, e := range c.engines.Healthy() {
		if !c.gateway.IsOwn(e) {
			continue
		}
		if found, err := e.FetchObject(ctx, engine.Call{Path: "/containers/" + ref + "/json"}); err == nil {
			_ = e.Refresh(ctx, found.Get("Id").Str) // A failure leaves it unknown.
		}
	}
	return c.find(ref)
}
