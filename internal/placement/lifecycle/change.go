// Package lifecycle changes containers that exist: it starts, stops, removes, renames, updates and connects them.
//
// The engine does the work. This package keeps the rest of the cluster true around each call: the ledger has
// claims for what the change needs, the rescheduler does not move the container meanwhile and records the
// outcome, and the view shows the change before the client hears of it.
package lifecycle

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// startTimeout bounds a start for which no client waits.
const startTimeout = 3 * time.Minute

// Service changes containers. It is safe for concurrent use.
type Service struct {
	Containers *lookup.Containers
	Hidden     *lookup.Hidden
	Ledger     *ledger.Ledger
	Pins       *locality.Pins
	Store      *store.Store
	Leadership *leadership.Leadership
	// Rescheduler returns nil unless this manager is the primary.
	Rescheduler func() *reschedule.Rescheduler
	// PlacedByPaths reports whether a container's node was chosen for the files at its host paths.
	PlacedByPaths func(*view.Container) bool

	NewErrand func() *placement.Errand
	Followers *move.Followers
	Gate      *locality.Gate

	Volumes  *volumes.Service
	Networks *networks.Service
	Binds    *binds.Finder
	Gateway  *gateway.Gateway // nil if it is turned off
	Rules    spec.Rules
}

// Effect is what a call that succeeds does to a container.
type Effect int

// The effects of a call.
const (
	Keeps Effect = iota // it is not known to start or stop the container, as with a pause or most signals
	Starts
	Stops
	Removes
	RemovesWithVolumes
)

// Change makes a client's call to a container's engine. It returns the engine's answer once the client's next
// call would see the change, and a replacement of the container would be made to match it.
func (s *Service) Change(
	ctx context.Context, container *view.Container, effect Effect, call func() (*http.Response, error),
) (*http.Response, error) {
	// While change lasts, the rescheduler does not move the container. Rescheduler() is nil on a replica, and
	// change is nil there and for a container that has no task. Their methods do nothing on nil.
	change, err := s.Rescheduler().BeginChange(ctx, container)
	if err != nil {
		return nil, err
	}
	defer change.End()
	if effect == Starts {
		response, err := s.startForClient(ctx, container, change, call)
		s.autoRemove(ctx, container, err)
		return response, err
	}
	if err := s.recordEnd(container, effect, change); err != nil {
		return nil, err
	}
	response, err := call()
	if err != nil {
		return nil, err
	}
	removed := effect >= Removes && response.StatusCode < http.StatusBadRequest
	if s.Refresh(ctx, container, removed); !removed {
		return response, nil
	}
	if effect == RemovesWithVolumes {
		s.RemoveAnonymous(ctx, container)
	}
	if err := change.Removed(); err != nil {
		_ = response.Body.Close()
		return nil, fault.Unavailable("container %s is removed, but that could not be recorded, "+
			"and it may come back if its node fails now: %v", container.Name, err)
	}
	return response, nil
}

// recordEnd must succeed before a container is stopped or removed. Unless a primary records that, a
// reschedulable container would come back when its node is lost.
func (s *Service) recordEnd(container *view.Container, effect Effect, change *reschedule.UserChange) error {
	_, isTask := s.Store.Tasks.ByContainer(container.ID)
	// The label counts too, as a manager without a quorum may not have read its store.
	asks := strings.Contains(container.Labels[label.Reschedule], spec.OnNodeFailure) && !container.Superseded()
	switch {
	case effect == Keeps:
	case change == nil && (isTask || asks && s.Rescheduler() == nil):
		return fmt.Errorf("container %s would be rescheduled unless its end is recorded: %w",
			container.Name, s.Leadership.NoQuorum())
	case effect == Stops:
		return change.BeforeStop()
	}
	return nil
}

func (s *Service) startForClient(
	ctx context.Context, container *view.Container, change *reschedule.UserChange, call func() (*http.Response, error),
) (*http.Response, error) {
	if change == nil && container.Labels[label.Fence] == "true" {
		if s.Rescheduler() == nil {
			return nil, fmt.Errorf("container %s is fenced, and cannot start: %w", container.Name, s.Leadership.NoQuorum())
		}
		if container.Superseded() {
			return nil, fault.Conflict("container %s is fenced and has been replaced, so it must not run again", container.Name)
		}
	}
	if err := change.BeforeStart(ctx); err != nil {
		return nil, err
	}
	release, err := s.HoldForStart(container)
	if err != nil {
		return nil, err
	}
	defer release()

	response, err := s.start(ctx, container, call)
	if err != nil {
		// The engine may be starting it all the same, as when the client has gone. An engine answers an inspect
		// only after a start that is under way, so this keeps the GPUs claimed until the view shows the outcome.
		if node.GPUs(container.GPUs).Any() {
			s.Refresh(ctx, container, false)
		}
		return nil, err
	}
	s.Refresh(ctx, container, false) // Even a failed start changes the container's state.
	if response.StatusCode < http.StatusBadRequest {
		_ = change.Started(container) // If it is not recorded now, the next primary learns it from the engine.
		s.Networks.AwaitAnnounced(ctx, container.Engine.Mirror.Container(container.ID))
	}
	return response, nil
}

// start brings a container's networks to its node, and makes the call that starts it. The outcome counts for the
// node or against it, and so does a call that hangs.
func (s *Service) start(
	ctx context.Context, container *view.Container, call func() (*http.Response, error),
) (*http.Response, error) {
	began := time.Now()
	prepared, err := s.Networks.PrepareStart(ctx, container)
	if err != nil {
		return nil, err
	}
	defer prepared.End()
	s.Followers.Starting(container)
	for {
		ended := container.TimeStart()
		response, err := call()
		if ended(err); err != nil {
			return nil, err
		}
		if response.StatusCode == http.StatusNotModified { // It was running already, which says nothing of the node.
			return response, nil
		}
		if refusal := engine.PeekRefusal(response); !prepared.ShouldRetry(ctx, refusal) {
			container.JudgeStart(began, refusal)
			return response, nil
		}
	}
}

// HoldForStart keeps a container's GPUs for it, and the gateway off its ports. Call release once the view
// shows the outcome of the start.
func (s *Service) HoldForStart(container *view.Container) (release func(), err error) {
	// A container that an earlier primary made too late has no reservation yet, and needs room to start.
	if err := s.Ledger.AdmitLate(placement.RefOf(container)); err != nil {
		return nil, err
	}
	gpus, err := s.claimGPUs(container)
	if err != nil {
		return nil, err
	}
	releasePorts, err := s.Gateway.Yield(container)
	if err != nil {
		s.Ledger.Release(gpus)
		return nil, err
	}
	return func() {
		releasePorts()
		s.Ledger.Release(gpus)
	}, nil
}

// claimGPUs returns no claim for a container without GPUs.
func (s *Service) claimGPUs(container *view.Container) (*ledger.Claim, error) {
	if !node.GPUs(container.GPUs).Any() {
		return nil, nil
	}
	return s.Ledger.ClaimGPUs(placement.RefOf(container))
}

// StartReplacement starts a container for the rescheduler.
func (s *Service) StartReplacement(ctx context.Context, container *view.Container) error {
	release, err := s.Gateway.Yield(container)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	response, err := s.start(ctx, container, func() (*http.Response, error) {
		return container.Engine.Do(ctx, engine.Call{Method: http.MethodPost, Path: "/containers/" + container.ID + "/start"})
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return engine.PeekRefusal(response)
}

// autoRemove removes a container with --rm whose start the manager has refused, as its engine does when a
// start fails. The docker CLI waits for that removal before it shows the error.
func (s *Service) autoRemove(ctx context.Context, container *view.Container, refusal error) {
	if !errdefs.IsConflict(refusal) && !errdefs.IsPermissionDenied(refusal) {
		return // After any other error, the start may be sent again.
	}
	e, path := container.Engine, "/containers/"+container.ID
	inspected, err := e.FetchJSON(ctx, engine.Call{Path: path + "/json"})
	if err != nil || !inspected.Get("HostConfig.AutoRemove").Bool() {
		return
	}
	// The removal is not forced, so the engine keeps a container that runs.
	_, err = e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: path, Query: url.Values{"v": {"1"}}})
	s.Refresh(ctx, container, err == nil)
}

// Refresh updates the view after a call that may have changed a container, or has removed it. If that fails,
// the view catches up when the engine answers again.
func (s *Service) Refresh(ctx context.Context, container *view.Container, removed bool) {
	ctx, e := context.WithoutCancel(ctx), container.Engine
	if removed {
		e.Mirror.Forget(container.ID)
	} else {
		_ = e.Mirror.Refresh(ctx, container.ID)
	}
	if len(container.HostPorts) > 0 {
		s.Gateway.Flush()
	}
	if len(s.Containers.Inventory.WithID(container.ID)) > 0 {
		return
	}
	// Its links and its anonymous volumes may have gone with it.
	_ = e.Mirror.Refresh(ctx, s.linkTargets(container)...)
	if past := container.Past(); past != nil && past.AutoRemove {
		s.RemoveAnonymous(ctx, container) // The view's change begins this too, but a client must find them gone.
	}
	if slices.ContainsFunc(container.Volumes, engine.IsID) {
		_ = e.Mirror.RefreshResources(ctx, engine.Volume)
	}
}

// linkTargets returns the IDs of the containers that have a second name through a link from this one.
func (s *Service) linkTargets(container *view.Container) (ids []string) {
	for _, target := range s.Containers.Inventory.LinkedFrom(container.Name) {
		ids = append(ids, target.ID)
	}
	return ids
}
