package lifecycle

import (
	"context"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// viewLag is how long a replica waits to hear of a container that the primary has just made.
	viewLag  = time.Second
	viewPoll = 10 * time.Millisecond
)

// FollowChange is for a replica that passes a start or a stop on to the primary. If the container is on this
// machine's engine, the gateway makes way for its ports. After catchUp, the gateway matches the outcome. If
// the primary has accepted the call, catchUp waits for a container that this manager has not heard of yet.
func (s *Service) FollowChange(ctx context.Context, ref string) (catchUp func(accepted bool)) {
	if s.Gateway == nil {
		return func(bool) {}
	}
	release := s.Gateway.Flush
	container, err := s.findOrAskOwnEngine(ctx, ref)
	if err == nil {
		// If the gateway keeps a port for another service, the engine refuses the start.
		if yielded, err := s.Gateway.Yield(container); err == nil {
			release = yielded
		}
	}
	return func(accepted bool) {
		defer release()
		ctx, cancel := context.WithTimeout(ctx, viewLag)
		defer cancel()
		for accepted && err != nil && pace.Pause(ctx, viewPoll) {
			container, err = s.Containers.Find(ref)
		}
		if err == nil && len(container.HostPorts) > 0 {
			_ = container.Engine.Mirror.Refresh(ctx, container.ID) // If this fails, the engine's event updates the view.
		}
	}
}

// findOrAskOwnEngine finds a container that may be too new for a replica's view. The gateway has to make way
// only for a container on this machine, so only this machine's engine is asked.
func (s *Service) findOrAskOwnEngine(ctx context.Context, ref string) (*view.Container, error) {
	if container, err := s.Containers.Find(ref); err == nil {
		return container, nil
	}
	ctx, cancel := context.WithTimeout(ctx, viewLag)
	defer cancel()
	for _, e := range s.Containers.Engines.Healthy() {
		if !s.Gateway.IsOwn(e) {
			continue
		}
		if found, err := e.FetchObject(ctx, engine.Call{Path: "/containers/" + ref + "/json"}); err == nil {
			_ = e.Mirror.Refresh(ctx, found.Get("Id").Str) // If this fails, the container stays unknown.
		}
	}
	return s.Containers.Find(ref)
}
