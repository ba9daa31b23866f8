package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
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

// relocate has things moved for the container's request, which is then to look again.
func (h *Held) relocate(ctx context.Context, wish placement.Wish) error {
	h.pause()
	wish.Containers = []*view.Container{h.Container}
	return h.errand.Relocate(ctx, wish)
}

// Hold finds the container that ref means, once any move of it has ended.
func (s *Service) Hold(ctx context.Context, ref string) (*Held, error) {
	return s.holdUntil(ctx, ref, nil, func(*Held) (bool, error) { return true, nil })
}

// holdUntil holds a container and some networks, and asks ready whether the request can go on where they are. If not,
// it looks again.
func (s *Service) holdUntil(
	ctx context.Context, ref string, networks []string, ready func(*Held) (bool, error),
) (*Held, error) {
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
	if change != nil { // A client that is slow to read must not keep a task on a node that has failed.
		healthy, cancel := found.Engine.WhileHealthy(context.WithoutCancel(ctx))
		end := sync.OnceFunc(change.End)
		context.AfterFunc(healthy, end)
		h.releases = append(h.releases, end, cancel)
	}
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
		wish, err := s.admit(ctx, h)
		if err != nil {
			return false, err
		}
		if wantsRoom && placement.DescribeContainer(c, s.Rules).Reservation.Released {
			wish.Starting = c
		}
		room, hasRoom := s.Ledger.ClaimRoom(placement.RefOf(c))
		h.releases = append(h.releases, func() { s.Ledger.Release(room) })
		if wish.Refusal == nil && (hasRoom || wish.Starting == nil) {
			return true, nil
		}
		gpus, gpuTaken := s.claimGPUs(c)
		s.Ledger.Release(gpus)
		wish.Refusal = cmp.Or(wish.Refusal, gpuTaken)

		err = h.relocate(ctx, wish)
		if err != nil && wish.Starting != nil && gpuTaken == nil && ctx.Err() == nil && !errors.Is(err, move.ErrUndecided) {
			wantsRoom, err = false, nil // One engine would run it without room.
		}
		s.autoRemove(ctx, c, err)
		return false, err
	})
}

// admit returns a wish that has a refusal if a network or a host path keeps a container from starting on its node.
func (s *Service) admit(ctx context.Context, h *Held) (placement.Wish, error) {
	if refusal := s.checkNetworks(h.Container); refusal != nil || !s.PlacedByPaths(h.Container) {
		return placement.Wish{Refusal: refusal}, nil //nolint:nilerr // A move may yet overcome the refusal.
	}
	release, err := s.Binds.AdmitStart(ctx, h.Container) // Its node's copy of a path may be outdated by now.
	if errdefs.IsConflict(err) {
		return placement.Wish{Refusal: err, Avoid: h.Engine}, nil
	} else if err == nil {
		h.releases = append(h.releases, release)
	}
	return placement.Wish{}, err
}

// checkNetworks fails if one of a container's networks is held on other nodes.
func (s *Service) checkNetworks(c *view.Container) error {
	for _, ref := range c.Networks {
		need, _, err := s.Networks.Need(ref)
		if err != nil || need.Nodes == nil {
			continue
		}
		if on := need.Nodes(); len(on) > 0 && !slices.Contains(on, c.Engine) {
			return fault.Conflict("container %s is on %s, and needs %s",
				c.Name, c.Engine.Name(), locality.Located{Need: need, On: on})
		}
	}
	return nil
}
