package networks

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// Engines gossip about new endpoints five times a second.
	announceTimeout = 2 * time.Second
	announcePoll    = 40 * time.Millisecond
	// maxListeners is how many nodes are asked. Once that many know of an endpoint, the rest soon will.
	maxListeners = 8
)

// AwaitAnnounced waits, for a limited time, until the other nodes on a container's overlay networks know of it.
// Clients expect that, because on a single engine a container's name resolves as soon as it has joined.
func (s *Service) AwaitAnnounced(ctx context.Context, c *view.Container) {
	if s.fabric == nil || c == nil || len(c.Networks) == 0 || !c.State.Running() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	for name, endpoint := range c.Listed("NetworkSettings.Networks").ForEach {
		copies := s.index.copies(name.Str)
		if !slices.ContainsFunc(copies, isOverlay) {
			continue
		}
		if homes.On(copies, c.Engine) == nil { // A removal of the network must know every node that has it.
			_ = c.Engine.Mirror.RefreshResources(ctx, engine.Network) // If this fails, the engine's event updates the view.
		}
		listeners := slices.DeleteFunc(view.EnginesOf(s.index.runningOn(name.Str)), func(e *view.Engine) bool {
			return e == c.Engine || e.Status().Health < 100
		})
		// Errors are ignored, because gossip reaches every node in the end.
		_ = fanout.Each(listeners[:min(len(listeners), maxListeners)], maxListeners, func(e *view.Engine) error {
			pace.Until(ctx, announcePoll, func() bool { return !lacksEndpoint(ctx, e, endpoint) })
			return nil
		})
	}
}

// lacksEndpoint reports whether e is on an endpoint's network and does not know of the endpoint yet.
func lacksEndpoint(ctx context.Context, e *view.Engine, endpoint gjson.Result) bool {
	call := engine.Call{Path: "/networks/" + endpoint.Get("NetworkID").Str, Query: url.Values{"verbose": {"true"}}}
	described, err := e.FetchJSON(ctx, call)
	if err != nil || !described.Get("Peers").Exists() { // Without peers, it has left the network.
		return false
	}
	isIt := func(task gjson.Result) bool { return task.Get("EndpointID").Str == endpoint.Get("EndpointID").Str }
	for _, service := range described.Get("Services").ForEach {
		if slices.ContainsFunc(service.Get("Tasks").Array(), isIt) {
			return false
		}
	}
	return true
}
