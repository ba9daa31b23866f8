package reschedule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// forerunners returns the containers that must have stopped before a task starts.
func (w *Rescheduler) forerunners(task store.Task) []store.Leftover {
	return slices.DeleteFunc(w.Store.Leftovers(), func(l store.Leftover) bool { return l.SwarmID != task.SwarmID || !l.Planned })
}

// startHeld says why a task cannot start yet: its forerunner's node failed during the move.
func (w *Rescheduler) startHeld(task store.Task) string {
	for _, l := range w.forerunners(task) {
		if w.healthy(l.NodeID) != nil {
			continue
		}
		seen := w.Witness.Sight(l.NodeID, l.ContainerID)
		if !w.monitor.Verdict(l.NodeID).Lost || task.Fenced && !w.leases.Expired(l.NodeID) || w.checkStopped(task, l.NodeID, seen) != nil {
			return fmt.Sprintf("it may still be running on node %s", w.nodeName(l.NodeID))
		}
	}
	return ""
}

// start stops a task's forerunners, and starts it unless its original turns out to have finished.
func (w *Rescheduler) start(task store.Task) error {
	for _, l := range w.forerunners(task) {
		e := w.healthy(l.NodeID)
		if e == nil {
			continue
		}
		if signalled, err := w.stopOriginal(e, l.ContainerID); err != nil {
			return err
		} else if !signalled && w.hasFinished(task, e.Container(l.ContainerID)) {
			return w.recordEnd(task)
		}
	}
	return w.launch(task)
}

// launch starts a task whose forerunners have been stopped.
func (w *Rescheduler) launch(task store.Task) error {
	e := w.healthy(task.NodeID)
	if e == nil || e.Container(task.ContainerID) == nil || w.startHeld(task) != "" {
		return fault.Unavailable("a node changed while it was being started")
	}
	if err := w.startOn(e, task); engine.Refused(err) || errdefs.IsConflict(err) {
		err = fmt.Errorf("it does not start on node %s: %w", e.Name(), err)
		if len(w.forerunners(task)) > 0 {
			return w.retreat(task, e, err)
		}
		w.passOn(task, e)
		return err
	} else if err != nil {
		return err
	}
	return w.recordStart(task)
}

func (w *Rescheduler) recordStart(task store.Task) error {
	w.refusedStart.Delete(task.SwarmID)
	return w.update(task, func(task *store.Task) { task.Starting = false })
}

func (w *Rescheduler) startOn(e *engine.Engine, task store.Task) error {
	if err := w.leaseForStart(w.term, task); err != nil {
		return err
	}
	c := e.Container(task.ContainerID)
	if c == nil {
		return fault.Unavailable("it was removed while it was being started")
	}
	release, err := w.Cluster.HoldForStart(c)
	if err != nil {
		return err
	}
	defer release()
	if err := w.Store.Verify(w.term, w.term); err != nil {
		return err
	}
	if err := w.Cluster.Start(w.term, c); err != nil {
		return err
	}
	return e.Refresh(w.term, task.ContainerID)
}

// retreat goes back to the original of a planned move whose replacement will not start.
func (w *Rescheduler) retreat(task store.Task, e *engine.Engine, cause error) error {
	replacement := e.Container(task.ContainerID)
	for _, original := range w.forerunners(task) {
		home := w.healthy(original.NodeID)
		if replacement == nil || original.ContainerID != replacement.Labels[label.Replaces] || home == nil {
			continue
		}
		back := task
		back.ContainerID, back.NodeID, back.Installation = original.ContainerID, original.NodeID, installationOf(home)
		if stopped := home.Container(original.ContainerID); stopped != nil {
			back.Since = endOf(stopped)
		}
		_, err := w.change(task, func(store.Task) *store.TaskChange {
			return &store.TaskChange{Put: &back, DropLeftover: original.ContainerID, PutLeftover: leftoverOf(task, planned)}
		})
		if err == nil {
			err = w.start(back)
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("%w, as %w", errDisruptive, cause)
	}
	return cause
}

// passOn moves a replacement that e will not start, as for a port or a device that the
// scheduler cannot see. Each node is tried once, and the last keeps it and keeps trying.
func (w *Rescheduler) passOn(task store.Task, e *engine.Engine) {
	if c := e.Container(task.ContainerID); c == nil || !c.Inspected() || !c.State.StartedAt.IsZero() || task.Anchor != "" {
		return
	}
	stored, _ := w.refusedStart.Load(task.SwarmID)
	refused, _ := stored.([]string)
	next, err := w.Cluster.Recreate(w.term, task, nil, refused...)
	if err != nil {
		return
	}
	w.refusedStart.Store(task.SwarmID, append(refused, e.ID))
	_, _ = w.succeed(task, next, forced) // or else the next round removes it
}

// stop lets a container take as long as it was told it may, unless the query says otherwise.
func stop(ctx context.Context, e *engine.Engine, id string, query url.Values) (wasRunning bool, err error) {
	response, err := e.Open(ctx, engine.Call{Method: http.MethodPost, Path: "/containers/" + id + "/stop", Query: query})
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("stop container %.12s: %w", id, err)
	}
	_ = response.Body.Close()
	return response.StatusCode != http.StatusNotModified, e.Refresh(ctx, id)
}
