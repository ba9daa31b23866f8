package networks

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// attachTimeout is longer than an election among the swarm's managers.
	attachTimeout  = 30 * time.Second
	attachPause    = 100 * time.Millisecond
	maxRefusalSize = 64 << 10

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

// Join moves a container's networks to its node, and then calls start. It calls start again if the engine is
// briefly unable to attach the container to an overlay network.
func (s *Service) Join(ctx context.Context, c *view.Container, start func() error) error {
	if err := s.mover.follow(ctx, c); err != nil {
		return err
	}
	if s.fabric == nil {
		return start()
	}
	var overlays []*view.Resource
	for _, ref := range c.Networks {
		if n := s.index.overlay(ref); n != nil {
			overlays = append(overlays, n)
		}
	}
	if len(overlays) == 0 {
		return start()
	}
	if err := s.fabric.AwaitLeader(ctx); err != nil {
		return err
	}
	if err := s.index.awaitAddresses(ctx, c, overlays); err != nil {
		return err
	}
	inspected, err := c.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
	if err == nil && inspected.Get("HostConfig.AutoRemove").Bool() && !inspected.Get("State.Running").Bool() {
		defer s.batches.await(ctx, s.index, c.Engine, overlays)()
		return start() // A failure removes the container, so there is no second try.
	}
	for began := time.Now(); ; {
		err := start()
		transient := engine.Refused(err) && transientRefusal.MatchString(err.Error()) &&
			!slices.ContainsFunc(overlays, s.index.isGone)
		if !transient || time.Since(began) > attachTimeout || !pace.Pause(ctx, attachPause) {
			return err
		}
	}
}

// Start is Join for a call whose response is passed to a client, whatever its status.
func (s *Service) Start(
	ctx context.Context, c *view.Container, call func() (*http.Response, error),
) (*http.Response, error) {
	var response *http.Response
	err := s.Join(ctx, c, func() (err error) {
		if response, err = call(); err != nil || response.StatusCode < http.StatusBadRequest {
			return err
		}
		refusal, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalSize)) // After a read error, use what arrived.
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(refusal))
		return &engine.RefusalError{Status: response.StatusCode, Message: gjson.GetBytes(refusal, "message").Str}
	})
	if response == nil {
		return nil, err
	}
	return response, nil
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
