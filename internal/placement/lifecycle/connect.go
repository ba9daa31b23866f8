package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ConnectNetwork connects the container that body names to a network. A network
// without containers comes to that container's node. Body is written in apiVersion.
func (c *Cluster) ConnectNetwork(ctx context.Context, ref string, body []byte, apiVersion string) error {
	container, request, err := c.containerIn(body)
	if err != nil {
		return err
	}
	if request.Get("EndpointConfig").IsObject() {
		if err := checkEndpoint(container, request.Get("EndpointConfig").Raw); err != nil {
			return err
		}
		request.Edit("EndpointConfig", func(settings *rawjson.Object) { settings.Delete("NetworkID") }) // maybe not the engine's
	}
	t, name, err := c.networks.Need(ref)
	if err != nil && !errdefs.IsNotFound(err) { // an engine minds that only for a running container
		return err
	}
	ties := []locality.Need{t}
	release, err := c.ties.Hold(ties, func(located []locality.Located) (*engine.Engine, error) {
		return container.Engine, checkJoin(container, located[0])
	})
	if err != nil {
		return err
	}
	defer release()
	if err := locality.Provide(ctx, ties, container.Engine); err != nil {
		return err
	}
	settings := cmp.Or(request.Get("EndpointConfig").Raw, "{}")
	return c.changeNetworks(ctx, container, engine.Call{Path: "/networks/" + name + "/connect", Version: apiVersion}, request, name, settings)
}

// checkEndpoint refuses settings that the container's engine would drop.
func checkEndpoint(container *engine.Container, encoded string) error {
	var settings network.EndpointSettings
	if err := json.Unmarshal([]byte(encoded), &settings); err != nil {
		return fault.Invalid("invalid JSON: %v", err)
	}
	e := container.Engine
	if feature, api := spec.NewestEndpointFeature(&settings), e.Status().API; !api.Has(feature.Since) {
		return fault.Invalid("%s needs API %s, and container %s is on %s, which has %s", feature.Name, feature.Since, container.Name, e.Name(), api.Max)
	}
	return nil
}

// checkJoin refuses a network that is not, and cannot come to be, on the container's node.
func checkJoin(container *engine.Container, t locality.Located) error {
	switch e := container.Engine; {
	case len(t.On) > 0 && !slices.Contains(t.On, e):
		return fault.Invalid("container %s is on %s, and cannot join %s: %s", container.Name, e.Name(), whereIs(t), t.WayOut)
	case t.Suits != nil && !t.Suits(e):
		return fault.Invalid("container %s is on %s, %s %s", container.Name, e.Name(), cmp.Or(t.Unsuited, "whose engine is too old for the options of"), t.Subject)
	}
	return nil
}

// DisconnectNetwork takes the container that body names off a network.
func (c *Cluster) DisconnectNetwork(ctx context.Context, ref string, body []byte, apiVersion string) error {
	container, request, err := c.containerIn(body)
	if errdefs.IsNotFound(err) && request.Get("Force").Bool() {
		return c.networks.DropEndpoint(ctx, ref, request.String())
	}
	if err != nil {
		return err
	}
	// An engine can take a stopped container off a network that no longer exists.
	t, name, _ := c.networks.Need(ref)
	if t.Nodes != nil && !slices.Contains(container.Networks, name) && !slices.Contains(t.Nodes(), container.Engine) {
		return fmt.Errorf("container %s is not connected to network %s", container.ID, name) // an engine says so with a 500
	}
	return c.changeNetworks(ctx, container, engine.Call{Path: "/networks/" + name + "/disconnect", Version: apiVersion}, request, name, "")
}

// containerIn returns the container that a request names, and the request with its ID.
func (c *Cluster) containerIn(body []byte) (*engine.Container, rawjson.Object, error) {
	request, err := rawjson.Parse(body)
	if err != nil {
		return nil, request, fault.Invalid("invalid JSON: %v", err)
	}
	container, err := c.Container(request.Get("Container").Str)
	if err != nil {
		return nil, request, err
	}
	request.Set("Container", rawjson.Encode(container.ID))
	return container, request, nil
}

// changeNetworks makes a call that leaves the container with the given settings on a
// network, or off it if there are none.
func (c *Cluster) changeNetworks(ctx context.Context, container *engine.Container, call engine.Call, request rawjson.Object, network, settings string) error {
	if err := c.networks.AwaitFabric(ctx, network); err != nil {
		return err
	}
	visit, err := c.rescheduler().Visit(ctx, container)
	if err != nil {
		return err
	}
	defer visit.End()
	ctx, call.Method = context.WithoutCancel(ctx), http.MethodPost
	if _, err := container.Engine.Fetch(ctx, call.WithJSON(request.String())); err != nil {
		return err
	}
	err = container.Engine.Refresh(ctx, container.ID) // no event tells of a stopped container's networks
	if settings != "" {
		c.networks.AwaitAnnounced(ctx, container.Engine.Container(container.ID))
	}
	return cmp.Or(visit.Record(func(task *store.Task) { task.Request = spec.WithEndpoint(task.Request, network, settings) }), err)
}
