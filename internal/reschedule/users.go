package reschedule

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Enrol makes a container a ward, and returns what its user should be warned of.
func (w *Warden) Enrol(ctx context.Context, ward store.Ward, c *engine.Container) (warnings []string, err error) {
	ward = w.embodied(ward, c)
	if err := w.Store.ChangeWards(w.term, store.WardChange{Put: &ward}); err != nil {
		return nil, err
	}
	w.Wake()
	if ward.Anchor != "" {
		return []string{fmt.Sprintf("container %s will not be rescheduled: %s", ward.Name, ward.Anchor)}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, sparePatience)
	defer cancel()
	if err = w.spare(ctx, ward); err == nil && len(w.Cluster.Refuges(ward)) == 0 {
		err = errNoRefuge // though another node has its image
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return []string{fmt.Sprintf("container %s cannot be rescheduled until its image has been copied to a second node, which is under way", ward.Name)}, nil
	case err != nil:
		return []string{fmt.Sprintf("container %s cannot be rescheduled at present: %v", ward.Name, err)}, nil
	}
	return nil, nil
}

// A Visit is a user's change to a container. While it lasts, the container is not moved.
// The methods of a nil Visit, which is for a container that is no ward, do nothing.
type Visit struct {
	warden *Warden
	ward   store.Ward
	leave  func()
}

// Visit begins a change, once a move that is under way has ended. The warden may be nil.
func (w *Warden) Visit(ctx context.Context, c *engine.Container) (*Visit, error) {
	if w == nil {
		return nil, nil
	}
	ward, covered := w.Store.WardIn(c.ID)
	if !covered {
		return nil, nil
	}
	leave, err := w.jobs.use(ctx, ward.SwarmID)
	if err != nil {
		return nil, err
	}
	if now, covered := w.Store.Ward(ward.SwarmID); covered && now.ContainerID != c.ID {
		leave()
		return nil, w.errMoved(now)
	}
	return &Visit{warden: w, ward: ward, leave: leave}, nil
}

// End lets the container be moved again.
func (v *Visit) End() {
	if v != nil {
		v.leave()
	}
}

// ReadyStart must be called before the container is started.
func (v *Visit) ReadyStart(ctx context.Context) error {
	if v == nil {
		return nil
	}
	if v.ward.Starting && v.ward.Fenced && len(v.warden.forerunners(v.ward)) > 0 {
		return fault.Conflict("container %s is fenced, and its forerunner may still be running: it will be started when that is safe", v.ward.Name)
	}
	return v.warden.leaseForStart(ctx, v.ward)
}

// ReadyStop must succeed before the container is stopped. The record comes first, so that no
// failure afterwards can have a replacement undo the stop. If the stop fails, the warden finds
// the container running and records that.
func (v *Visit) ReadyStop() error {
	return v.Record(func(ward *store.Ward) { v.warden.markStopped(ward) })
}

// Started notes that the user has started the container, which was as before until then.
func (v *Visit) Started(before *engine.Container) error {
	return v.Record(func(ward *store.Ward) {
		ward.Running, ward.Starting = true, false
		if before.State.Ended() { // the view may not show the start yet
			ward.Since = endOf(before)
		}
		if c := before.Engine.Container(before.ID); c != nil {
			ward.Since = later(ward.Since, c.State.StartedAt)
		}
	})
}

// Record notes what the user has made of the container.
func (v *Visit) Record(edit func(*store.Ward)) error {
	if v == nil {
		return nil
	}
	return v.warden.update(v.ward, func(ward *store.Ward) {
		edit(ward)
		if e := v.warden.healthy(ward.NodeID); e != nil { // the node may be gone by the next round
			if c := e.Container(ward.ContainerID); c != nil {
				ward.Anchor = v.warden.anchorOf(c)
			}
		}
	})
}

// Removed notes that the user has removed the container.
func (v *Visit) Removed() error {
	if v == nil {
		return nil
	}
	return v.warden.drop(v.ward)
}

// Abandon forgets a ward that no engine has, once any try to move it has ended.
func (w *Warden) Abandon(ctx context.Context, ward store.Ward) error {
	return w.jobs.run(ctx, ward.SwarmID, func() error {
		if now, covered := w.Store.Ward(ward.SwarmID); covered && now.ContainerID != ward.ContainerID {
			return w.errMoved(now)
		}
		return w.drop(ward)
	})
}

func (w *Warden) errMoved(ward store.Ward) error {
	return fault.Conflict("container %s has just been moved to node %s, and has a new ID: try again", ward.Name, w.nodeName(ward.NodeID))
}

// Trouble says why a ward is not where, or as safe as, it should be. The warden may be nil.
func (w *Warden) Trouble(ward store.Ward) string {
	if w == nil {
		return "there is no primary manager"
	}
	if trouble := w.jobs.trouble(ward.SwarmID); trouble != "" {
		return trouble
	}
	stored, _ := w.spareTrouble.Load(ward.SwarmID)
	trouble, _ := stored.(string)
	return trouble
}
