package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Connect connects the container that body names to a network. If the two are on different nodes, whichever can move
// goes to the other. Body is written in apiVersion.
func (s *Service) Connect(ctx context.Context, ref string, body []byte, apiVersion string) error {
	request, err := rawjson.Parse(body)
	if err != nil {
		return fault.Invalid("invalid JSON: %v", err)
	}
	need, name, err := s.Networks.Need(ref)
	if err != nil && !errdefs.IsNotFound(err) { // An engine minds a missing network only for a running container.
		return err
	}
	held, err := s.holdUntil(ctx, request.Get("Container").Str, []string{name}, func(h *Held) (bool, error) {
		unpin, refusal := s.pinNetwork(h.Container, need)
		if refusal == nil {
			h.releases = append(h.releases, unpin)
			return true, nil
		}
		if !errors.Is(refusal, errElsewhere) {
			return false, refusal
		}
		return false, h.relocate(ctx, placement.Wish{Things: move.Things{Networks: []string{name}}, Refusal: refusal})
	})
	if err != nil {
		return err
	}
	defer held.Release()
	container := held.Container
	request.Set("Container", rawjson.Encode(container.ID))
	if request.Get("EndpointConfig").IsObject() {
		if err := checkEndpoint(container, request.Get("EndpointConfig").Raw); err != nil {
			return err
		}
		// The ID that the client knows may not be the one that this engine has.
		request.Edit("EndpointConfig", func(settings *rawjson.Object) { settings.Delete("NetworkID") })
	}
	if err := locality.Provide(ctx, []locality.Need{need}, container.Engine); err != nil {
		return err
	}
	call := engine.Call{Path: "/networks/" + name + "/connect", Version: apiVersion}.WithJSON(request.String())
	return s.changeNetworks(ctx, container, call, name, cmp.Or(request.Get("EndpointConfig").Raw, "{}"))
}

// checkEndpoint refuses settings that the container's engine would drop.
func checkEndpoint(container *view.Container, encoded string) error {
	var settings network.EndpointSettings
	if err := json.Unmarshal([]byte(encoded), &settings); err != nil {
		return fault.Invalid("invalid JSON: %v", err)
	}
	e := container.Engine
	if feature, api := spec.NewestEndpointFeature(&settings), e.Status().API; !api.Has(feature.Since) {
		return fault.Invalid("%s needs API %s, and container %s is on %s, which has %s",
			feature.Name, feature.Since, container.Name, e.Name(), api.Max)
	}
	return nil
}

var errElsewhere = errors.New("the network is held on another node")

// pinNetwork pins a network to a container's node. It fails if the network is not there and cannot move there.
func (s *Service) pinNetwork(container *view.Container, need locality.Need) (unpin func(), err error) {
	survey := s.Pins.Survey([]locality.Need{need})
	defer survey.End()
	switch e, located := container.Engine, survey.Located[0]; {
	case len(located.On) > 0 && !slices.Contains(located.On, e):
		apart := fault.Invalid("container %s is on %s, and cannot join %s", container.Name, e.Name(), located)
		return nil, fault.Also(placement.Advise(apart, ": "+need.WayOut), errElsewhere)
	case need.Suits != nil && !need.Suits(e):
		why := cmp.Or(need.Unsuited, "whose engine is too old for the options of")
		return nil, fault.Invalid("container %s is on %s, %s %s", container.Name, e.Name(), why, need.Subject)
	}
	return survey.Pin(container.Engine), nil
}

// Disconnect takes the container that body names off a network.
func (s *Service) Disconnect(ctx context.Context, ref string, body []byte, apiVersion string) error {
	request, err := rawjson.Parse(body)
	if err != nil {
		return fault.Invalid("invalid JSON: %v", err)
	}
	held, err := s.Hold(ctx, request.Get("Container").Str)
	if errdefs.IsNotFound(err) && request.Get("Force").Bool() {
		return s.Networks.DropEndpoint(ctx, ref, request.String())
	}
	if err != nil {
		return err
	}
	defer held.Release()
	container := held.Container
	request.Set("Container", rawjson.Encode(container.ID))
	// An engine can take a stopped container off a network that no longer exists.
	need, name, _ := s.Networks.Need(ref)
	elsewhere := need.Nodes != nil && !slices.Contains(need.Nodes(), container.Engine)
	if elsewhere && !slices.Contains(container.Networks, name) {
		// This is a 500, as from an engine.
		return fmt.Errorf("container %s is not connected to network %s", container.PublicID(), name)
	}
	call := engine.Call{Path: "/networks/" + name + "/disconnect", Version: apiVersion}.WithJSON(request.String())
	return s.changeNetworks(ctx, container, call, name, "")
}

// changeNetworks makes a call that leaves the container on a network with the given settings, or off it if
// there are none.
func (s *Service) changeNetworks(
	ctx context.Context, c *view.Container, call engine.Call, network, settings string,
) error {
	if err := s.Networks.AwaitFabric(ctx, network); err != nil {
		return err
	}
	change, err := s.Rescheduler().BeginChange(ctx, c)
	if err != nil {
		return err
	}
	defer change.End()
	ctx, call.Method = context.WithoutCancel(ctx), http.MethodPost
	if _, err := c.Engine.Fetch(ctx, call); err != nil {
		return c.Engine.Mirror.Publicly(err)
	}
	err = c.Engine.Mirror.Refresh(ctx, c.ID) // No event tells of a stopped container's networks.
	if settings != "" {
		s.Networks.AwaitAnnounced(ctx, c.Engine.Mirror.Container(c.ID))
	}
	record := func(task *store.Task) { task.Request = spec.WithEndpoint(task.Request, network, settings) }
	return cmp.Or(change.Record(record), err)
}
