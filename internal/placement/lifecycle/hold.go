package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// A Held container is on a healthy node, and does not move until Release.
type Held struct {
	*view.Container

	errand   *placement.Errand
	releases []func()
}

// Release may be called more than once.
func (h *Held) Release() {
	h.pause()
	h.errand.End()
}

// pause gives up all but the errand, so that the errand can move the container.
func (h *Held) pause() {
	for _, release := range h.releases {
		release()
	}
	h.releases = nil
}

// Hold finds the container that ref means, once any move of it has ended.
func (s *Service) Hold(ctx context.Context, ref string) (*Held, error) {
	return s.holdUntil(ctx, ref, nil, func(*Held) (bool, error) { return true, nil })
}

// holdUntil holds a container and some networks, and asks ready whether the request can go on where they are. If not,
// it looks again.
func (s *Service) holdUntil(ctx context.Context, ref string, networks []string, ready func(*Held) (bool, error)) (*Held, error) {
	h := &Held{errand: s.NewErrand()}
	for {
		done, err := s.pin(ctx, h, ref, networks)
		if done {
			done, err = ready(h)
		}
		switch {
		case err != nil:
			h.Release()
			return nil, err
		case done:
			return h, nil
		}
		h.pause()
	}
}

// pin reports false if the container has moved while it waited.
func (s *Service) pin(ctx context.Context, h *Held, ref string, networks []string) (pinned bool, err error) {
	found, err := s.Containers.Reachable(ref)
	if err != nil {
		return false, err
	}
	if err := h.errand.Use(ctx, move.Things{Containers: []*view.Container{found}, Networks: networks}); err != nil {
		return false, err
	}
	change, err := s.Rescheduler().BeginChange(ctx, found)
	if err != nil && !errors.Is(err, reschedule.ErrMoved) {
		return false, err
	}
	h.releases = append(h.releases, change.End)
	if h.Container, err = s.Containers.Reachable(ref); err != nil {
		return false, err
	}
	return h.ID == found.ID, nil
}

// HoldToStart is Hold for a start. If the container cannot run where it is, that moves it or what it needs.
func (s *Service) HoldToStart(ctx context.Context, ref string) (*Held, error) {
	wantsRoom := true
	return s.holdUntil(ctx, ref, nil, func(h *Held) (bool, error) {
		c := h.Container
		if c.State.Running() {
			return true, nil
		}
		wish := placement.Wish{Things: move.Things{Containers: []*view.Container{c}}}
		room, hasRoom := s.Ledger.ClaimRoom(placement.RefOf(c))
		h.releases = append(h.releases, func() { s.Ledger.Release(room) })
		if wantsRoom && placement.DescribeContainer(c, s.Rules).Reservation.Released {
			wish.Starting = c
		}
		refusal := s.checkNetworks(c)
		if refusal == nil && s.PlacedByPaths(c) { // Its node's copy of a path may be outdated by now.
			release, err := s.Binds.AdmitStart(ctx, c)
			switch {
			case err == nil:
				h.releases = append(h.releases, release)
			case !errdefs.IsConflict(err):
				return false, err
			default:
				refusal, wish.Avoid = err, c.Engine
			}
		}
		if refusal == nil && (hasRoom || !wantsRoom) {
			return true, nil
		}
		h.pause()
		switch err := h.errand.Relocate(ctx, wish); {
		case err == nil:
		case ctx.Err() != nil:
			return false, ctx.Err()
		case wish.Starting != nil: // One engine would run it without room, and so does its node if it cannot move.
			wantsRoom = false
		case refusal == nil:
			wantsRoom = false
		default:
			refusal = fault.Conflict("%v; %v", refusal, err)
			s.autoRemove(ctx, c, refusal)
			return false, refusal
		}
		return false, nil
	})
}

// checkNetworks fails if one of a container's networks is held on other nodes.
func (s *Service) checkNetworks(c *view.Container) error {
	for _, ref := range c.Networks {
		need, _, err := s.Networks.Need(ref)
		if err != nil || need.Nodes == nil {
			continue
		}
		nodes := need.Nodes()
		if need.Provide != nil && !s.Networks.IsOn(ref, c.Engine) { // It counts the container itself as a holder.
			nodes = slices.DeleteFunc(nodes, func(e *view.Engine) bool { return e == c.Engine })
		}
		if len(nodes) > 0 && !slices.Contains(nodes, c.Engine) {
			return fault.Conflict("container %s is on %s, and %s is held on %s", c.Name, c.Engine.Name(), need.Subject, view.Names(nodes))
		}
	}
	return nil
}
