package networks

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// attachTimeout is longer than an election among the swarm's managers.
	attachTimeout = 30 * time.Second
	attachPause   = 100 * time.Millisecond

	randomJoinsSince = "1.44"
)

// transientRefusal matches the errors after which a start is worth trying again. The engine dropped an overlay
// network just as the container was joining, or it joined another network first (see StandInMode), or its swarm
// had no leader.
var transientRefusal = regexp.MustCompile(`(?:^|: )network [a-z0-9]{25} not found|` +
	`could not find network \S+ after successful attachment|` +
	`could not find a network matching network mode |` +
	`Could not attach to network \S+ ` +
	`(?:rpc error: code = (?:Unavailable|Canceled|DeadlineExceeded|Unknown) |context deadline exceeded)`)

// A Start is one start of a container, for which its networks are ready.
type Start struct {
	// End must be called once the engine has answered for the last time.
	End func()

	index *index
	// Until the deadline, a failure to join one of the overlays is worth another try.
	overlays []*view.Resource
	deadline time.Time
}

// PrepareStart moves a container's networks to its node, and waits until it can join those that are overlays.
func (s *Service) PrepareStart(ctx context.Context, c *view.Container) (Start, error) {
	start := Start{End: func() {}, index: s.index}
	if err := s.mover.follow(ctx, c); err != nil || s.fabric == nil {
		return start, err
	}
	for _, ref := range c.Networks {
		if n := s.index.overlay(ref); n != nil {
			start.overlays = append(start.overlays, n)
		}
	}
	if len(start.overlays) == 0 {
		return start, nil
	}
	if err := s.fabric.AwaitLeader(ctx); err != nil {
		return start, err
	}
	if err := s.index.awaitAddresses(ctx, c, start.overlays); err != nil {
		return start, err
	}
	inspected, err := c.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
	if err == nil && inspected.Get("HostConfig.AutoRemove").Bool() && !inspected.Get("State.Running").Bool() {
		// A failure removes the container, so there is no second try.
		start.End = s.batches.await(ctx, s.index, c.Engine, start.overlays)
	} else {
		start.deadline = time.Now().Add(attachTimeout)
	}
	return start, nil
}

// ShouldRetry reports, after a pause, whether the engine refused the start only because it was briefly unable to
// attach the container to an overlay network.
func (s Start) ShouldRetry(ctx context.Context, refusal error) bool {
	return refusal != nil && time.Now().Before(s.deadline) && transientRefusal.MatchString(refusal.Error()) &&
		!slices.ContainsFunc(s.overlays, s.index.isGone) && pace.Pause(ctx, attachPause)
}

// AwaitFabric waits until containers can be connected to a network or disconnected from it.
func (s *Service) AwaitFabric(ctx context.Context, ref string) error {
	if s.fabric == nil || !slices.ContainsFunc(s.index.matching(ref), func(n network) bool { return isOverlay(n[0]) }) {
		return nil
	}
	return s.fabric.AwaitLeader(ctx)
}

// StandInMode returns the network mode to send to e in place of an overlay network. It returns "" if the mode can
// stay as it is.
//
// From version 25, an engine joins a container's networks in random order, and fails if the network named by the
// mode is not on the node yet. That is the case for an overlay network before its first container. The ID of the
// network "none" is always found, and otherwise counts as a user-defined network. The engine does not join the
// mode's network if the request lists its networks.
func (s *Service) StandInMode(e *view.Engine, mode string) string {
	if s.fabric == nil || mode == "" || engine.IsPredefinedNetwork(mode) ||
		!e.Status().API.Has(randomJoinsSince) || s.index.overlay(mode) == nil {
		return ""
	}
	for _, n := range e.Mirror.Resources(engine.Network) {
		if n.Name == "none" {
			return n.LocalID
		}
	}
	return ""
}
