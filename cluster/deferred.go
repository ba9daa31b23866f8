package cluster

import (
	"context"
	"fmt"
	"net/http"

	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// deferNetworks takes out of the request the networks that e is too old to take
// with a create, and returns them. An old client gets the old refusal.
func (job *creation) deferNetworks(e *engine.Engine) []spec.Connection {
	if e.Status().API.Has(spec.EndpointsSince) || versions.LessThan(job.APIVersion, spec.EndpointsSince) {
		return nil
	}
	return job.spec.DeferNetworks()
}

// connectDeferred finishes a create, or undoes it.
func (c *Cluster) connectDeferred(ctx context.Context, claim *claim, id string, later []spec.Connection) error {
	e := claim.engine()
	for _, connection := range later {
		call := engine.Call{Method: http.MethodPost, Path: "/networks/" + connection.Network + "/connect"}
		_, err := e.Fetch(ctx, call.WithJSON(fmt.Sprintf(`{"Container":%q,"EndpointConfig":%s}`, id, connection.Settings)))
		if err == nil {
			continue
		}
		if c.undoCreate(ctx, claim, id) != nil {
			return fault.Unavailable("%v; container %s is left without network %s, and should be removed", err, claim.name, connection.Network)
		}
		return err
	}
	return nil
}

// adaptNetworkMode keeps the container's starts on e from racing with its overlay networks.
func (c *Cluster) adaptNetworkMode(job *creation, e *engine.Engine) {
	if mode := c.networks.StandInMode(e, string(job.spec.Host.NetworkMode)); mode != "" {
		job.spec.UseNetworkMode(mode)
	}
}
