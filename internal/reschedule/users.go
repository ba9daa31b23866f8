package reschedule

import (
	"context"
	"errors"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Register makes a container a task, and returns what its user should be warned of.
func (w *Rescheduler) Register(ctx context.Context, task store.Task, c *engine.Container) (warnings []string, err error) {
	task = w.embodied(task, c)
	if err := w.Store.ChangeTasks(w.term, store.TaskChange{Put: &task}); err != nil {
		return nil, err
	}
	w.Wake()
	if task.Anchor != "" {
		return []string{fmt.Sprintf("container %s will not be rescheduled: %s", task.Name, task.Anchor)}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, sparePatience)
	defer cancel()
	if err = w.spare(ctx, task); err == nil && len(w.Cluster.Refuges(task)) == 0 {
		err = errNoRefuge // though another node has its image
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return []string{fmt.Sprintf("container %s cannot be rescheduled until its image has been copied to a second node, which is under way", task.Name)}, nil
	case err != nil:
		return []string{fmt.Sprintf("container %s cannot be rescheduled at present: %v", task.Name, err)}, nil
	}
	return nil, nil
}

// A Visit is a user's change to a container. While it lasts, the container is not moved.
// The methods of a nil Visit, which is for a container that is no task, do nothing.
type Visit struct {
	rescheduler *Rescheduler
	task        store.Task
	leave       func()
}

// Visit begins a change, once a move that is under way has ended. The rescheduler may be nil.
func (w *Rescheduler) Visit(ctx context.Context, c *engine.Container) (*Visit, error) {
	if w == nil {
		return nil, nil
	}
	task, covered := w.Store.TaskIn(c.ID)
	if !covered {
		return nil, nil
	}
	leave, err := w.jobs.use(ctx, task.SwarmID)
	if err != nil {
		return nil, err
	}
	if now, covered := w.Store.Task(task.SwarmID); covered && now.ContainerID != c.ID {
		leave()
		return nil, w.errMoved(now)
	}
	return &Visit{rescheduler: w, task: task, leave: leave}, nil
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
	if v.task.Starting && v.task.Fenced && len(v.rescheduler.forerunners(v.task)) > 0 {
		return fault.Conflict("container %s is fenced, and its forerunner may still be running: it will be started when that is safe", v.task.Name)
	}
	return v.rescheduler.leaseForStart(ctx, v.task)
}

// ReadyStop must succeed before the container is stopped. The record comes first, so that no
// failure afterwards can have a replacement undo the stop. If the stop fails, the rescheduler finds
// the container running and records that.
func (v *Visit) ReadyStop() error {
	return v.Record(func(task *store.Task) { v.rescheduler.markStopped(task) })
}

// Started notes that the user has started the container, which was as before until then.
func (v *Visit) Started(before *engine.Container) error {
	return v.Record(func(task *store.Task) {
		task.Running, task.Starting = true, false
		if before.State.Ended() { // the view may not show the start yet
			task.Since = endOf(before)
		}
		if c := before.Engine.Container(before.ID); c != nil {
			task.Since = later(task.Since, c.State.StartedAt)
		}
	})
}

// Record notes what the user has made of the container.
func (v *Visit) Record(edit func(*store.Task)) error {
	if v == nil {
		return nil
	}
	return v.rescheduler.update(v.task, func(task *store.Task) {
		edit(task)
		if e := v.rescheduler.healthy(task.NodeID); e != nil { // the node may be gone by the next round
			if c := e.Container(task.ContainerID); c != nil {
				task.Anchor = v.rescheduler.anchorOf(c)
			}
		}
	})
}

// Removed notes that the user has removed the container.
func (v *Visit) Removed() error {
	if v == nil {
		return nil
	}
	return v.rescheduler.drop(v.task)
}

// Abandon forgets a task that no engine has, once any try to move it has ended.
func (w *Rescheduler) Abandon(ctx context.Context, task store.Task) error {
	return w.jobs.run(ctx, task.SwarmID, func() error {
		if now, covered := w.Store.Task(task.SwarmID); covered && now.ContainerID != task.ContainerID {
			return w.errMoved(now)
		}
		return w.drop(task)
	})
}

func (w *Rescheduler) errMoved(task store.Task) error {
	return fault.Conflict("container %s has just been moved to node %s, and has a new ID: try again", task.Name, w.nodeName(task.NodeID))
}

// Trouble says why a task is not where, or as safe as, it should be. The rescheduler may be nil.
func (w *Rescheduler) Trouble(task store.Task) string {
	if w == nil {
		return "there is no primary manager"
	}
	if trouble := w.jobs.trouble(task.SwarmID); trouble != "" {
		return trouble
	}
	stored, _ := w.spareTrouble.Load(task.SwarmID)
	trouble, _ := stored.(string)
	return trouble
}
