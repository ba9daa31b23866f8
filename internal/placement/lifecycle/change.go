package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Effect is what a call that succeeds leaves of a container.
type Effect int

// Keeps is for a call after which the container may or may not run, such as a signal.
const (
	Keeps Effect = iota
	Starts
	Stops
	Removes
)

// ChangeContainer makes a call that changes a container. It returns the engine's answer once
// the client's next call would see the change, and a replacement would be made to match.
func (c *Cluster) ChangeContainer(ctx context.Context, container *engine.Container, effect Effect, call func() (*http.Response, error)) (_ *http.Response, failure error) {
	visit, err := c.rescheduler().Visit(ctx, container)
	if err != nil {
		return nil, err
	}
	defer visit.End()
	if err := c.readyEnd(container, effect, visit); err != nil {
		return nil, err
	}
	if effect == Starts {
		defer func() { c.autoRemove(ctx, container, failure) }()
		release, err := c.readyStart(ctx, container, visit)
		if err != nil {
			return nil, err
		}
		defer release()
		start := timed(container, call)
		call = func() (*http.Response, error) { return c.networks.Start(ctx, container, start) }
	}
	began := time.Now()
	response, err := call()
	if err != nil {
		return nil, err
	}
	if effect == Starts {
		judgeStart(container, began, response)
	}
	done := response.StatusCode < http.StatusBadRequest
	c.Changed(ctx, container, done && effect == Removes) // even a failed start leaves its mark

	switch {
	case !done:
	case effect == Removes:
		if err := visit.Removed(); err != nil {
			_ = response.Body.Close()
			return nil, fault.Unavailable("container %s is removed, but that could not be recorded, and it may come back if its node fails now: %v", container.Name, err)
		}
	case effect == Starts:
		_ = visit.Started(container) // or else the next primary goes by the engine
	}
	if done && effect == Starts {
		c.networks.AwaitAnnounced(ctx, container.Engine.Container(container.ID))
	}
	return response, nil
}

func (c *Cluster) readyStart(ctx context.Context, container *engine.Container, visit *reschedule.Visit) (release func(), err error) {
	if visit == nil && container.Labels[label.Fence] == "true" {
		if c.rescheduler() == nil {
			return nil, fmt.Errorf("container %s is fenced, and cannot start: %w", container.Name, c.NoQuorum())
		}
		if container.Superseded() {
			return nil, errSuperseded(container)
		}
	}
	if err := visit.ReadyStart(ctx); err != nil {
		return nil, err
	}
	releasePaths, err := c.admitPaths(ctx, container)
	if err != nil {
		return nil, err
	}
	releaseRest, err := c.HoldForStart(container)
	if err != nil {
		releasePaths()
		return nil, err
	}
	return func() {
		releaseRest()
		releasePaths()
	}, nil
}

// HoldForStart keeps a container's GPUs for it, and the gateway off its ports, until release.
// That is for after the view shows the outcome of a start or restart.
func (c *Cluster) HoldForStart(container *engine.Container) (release func(), err error) {
	if err := c.ledger.admitLate(container); err != nil {
		return nil, err
	}
	releaseGPUs, err := c.ledger.holdGPUs(container)
	if err != nil {
		return nil, err
	}
	releasePorts, err := c.gateway.Yield(container)
	if err != nil {
		releaseGPUs()
		return nil, err
	}
	return func() {
		releasePorts()
		releaseGPUs()
	}, nil
}
