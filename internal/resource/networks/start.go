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
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// attachPatience outlasts an election among the swarm's managers.
	attachPatience = 30 * time.Second
	attachPause    = 100 * time.Millisecond
	maxRefusalSize = 64 << 10

	randomJoinsSince = "1.44"
)

// passingRefusal matches what an engine says if it dropped an overlay network just as a
// container was joining, if it joined another network first (see StandInMode), or if its swarm
// was between leaders.
var passingRefusal = regexp.MustCompile(`(?:^|: )network [a-z0-9]{25} not found|could not find network \S+ after successful attachment|` +
	`could not find a network matching network mode |` +
	`Could not attach to network \S+ (?:rpc error: code = (?:Unavailable|Canceled|DeadlineExceeded|Unknown) |context deadline exceeded)`)

// Join makes a call that starts a container, once its networks are on its node. It gets that
// past the moments in which the engine cannot attach it to an overlay network.
func (s *Service) Join(ctx context.Context, c *engine.Container, start func() error) error {
	if err := s.follow(ctx, c); err != nil {
		return err
	}
	overlays := s.overlaysOf(c)
	if len(overlays) == 0 {
		return start()
	}
	if err := s.Fabric.AwaitLeader(ctx); err != nil {
		return err
	}
	if err := s.awaitAddresses(ctx, c, overlays); err != nil {
		return err
	}
	inspected, err := c.Engine.FetchJSON(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
	if err == nil && inspected.Get("HostConfig.AutoRemove").Bool() && !inspected.Get("State.Running").Bool() {
		defer s.awaitCalm(ctx, c.Engine, overlays)()
		return start() // a failure removes it, so there is no second try
	}
	for began := time.Now(); ; {
		err := start()
		if !engine.Refused(err) || !passingRefusal.MatchString(err.Error()) || slices.ContainsFunc(overlays, s.isGone) ||
			time.Since(began) > attachPatience || !pace.Pause(ctx, attachPause) {
			return err
		}
	}
}

// Start is Join for a call whose answer goes to a client, whatever its status.
func (s *Service) Start(ctx context.Context, c *engine.Container, call func() (*http.Response, error)) (*http.Response, error) {
	var response *http.Response
	err := s.Join(ctx, c, func() (err error) {
		if response, err = call(); err != nil || response.StatusCode < http.StatusBadRequest {
			return err
		}
		refusal, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalSize)) // what arrived is all there is to say
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(refusal))
		return &engine.RefusalError{Status: response.StatusCode, Message: gjson.GetBytes(refusal, "message").Str}
	})
	if response == nil {
		return nil, err
	}
	return response, nil
}

// AwaitFabric returns once a container can be connected to a network, or disconnected from it.
func (s *Service) AwaitFabric(ctx context.Context, ref string) error {
	if s.Fabric == nil || !slices.ContainsFunc(s.matching(ref), func(n network) bool { return isOverlay(n[0]) }) {
		return nil
	}
	return s.Fabric.AwaitLeader(ctx)
}

// overlaysOf returns a copy of each overlay network that a container would join.
func (s *Service) overlaysOf(c *engine.Container) (overlays []*engine.Resource) {
	if s.Fabric == nil {
		return nil
	}
	for _, ref := range c.Networks {
		if found := s.matching(ref); len(found) == 1 && isOverlay(found[0][0]) {
			overlays = append(overlays, found[0][0])
		}
	}
	return overlays
}

// StandInMode returns the network mode to give e for a container whose mode is an overlay
// network, or nothing if the mode can stay.
//
// From version 25 an engine joins a container's networks in random order, and fails if the one
// that is its mode is not on the node yet, as an overlay is not before its first container. The
// ID of the network "none" is always found, and counts as a user's network in every other way.
// The mode itself is not joined if the request lists its networks.
func (s *Service) StandInMode(e *engine.Engine, mode string) string {
	if s.Fabric == nil || mode == "" || engine.IsPredefinedNetwork(mode) || !e.Status().API.Has(randomJoinsSince) {
		return ""
	}
	if found := s.matching(mode); len(found) != 1 || !isOverlay(found[0][0]) {
		return ""
	}
	for _, n := range e.Resources(engine.Network) {
		if n.Name == "none" {
			return n.LocalID
		}
	}
	return ""
}
