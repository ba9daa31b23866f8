package networks

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const (
	// Engines tell each other of an endpoint five times a second.
	announcePatience = 2 * time.Second
	announcePoll     = 40 * time.Millisecond
	// maxListeners is how many nodes are asked. Once so many have heard, the rest are about to.
	maxListeners = 8
)

// AwaitAnnounced returns once the nodes of a container's peers on overlay networks know of
// it, or that has taken too long. On one engine, a name resolves as soon as it has joined.
func (s *Service) AwaitAnnounced(ctx context.Context, c *engine.Container) {
	if s.Fabric == nil || c == nil || len(c.Networks) == 0 || !c.State.Running() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	for name, endpoint := range c.Listed("NetworkSettings.Networks").ForEach {
		copies := s.copies(name.Str)
		if !slices.ContainsFunc(copies, isOverlay) {
			continue
		}
		if homes.On(copies, c.Engine) == nil { // a removal must know every node that has it
			_ = c.Engine.RefreshResources(ctx, engine.Network) // or else the engine's event shows it
		}
		listeners := slices.DeleteFunc(roster.Of(s.runningOn(name.Str)), func(e *engine.Engine) bool { return e == c.Engine || e.Status().Health < 100 })
		_ = fanout.Each(listeners[:min(len(listeners), maxListeners)], maxListeners, func(e *engine.Engine) error { // it will hear in the end
			return awaitEndpoint(ctx, e, endpoint.Get("NetworkID").Str, endpoint.Get("EndpointID").Str)
		})
	}
}

func awaitEndpoint(ctx context.Context, e *engine.Engine, networkID, endpointID string) error {
	for {
		described, err := e.FetchJSON(ctx, engine.Call{Path: "/networks/" + networkID, Query: url.Values{"verbose": {"true"}}})
		if err != nil || !described.Get("Peers").Exists() { // without peers, it has left the network
			return err
		}
		for _, service := range described.Get("Services").ForEach {
			if slices.ContainsFunc(service.Get("Tasks").Array(), func(task gjson.Result) bool { return task.Get("EndpointID").Str == endpointID }) {
				return nil
			}
		}
		select {
		case <-time.After(announcePoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
