package reschedule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// moveKind says whether the node that is left is well.
type moveKind bool

const (
	planned moveKind = true
	forced  moveKind = false
)

// Move takes a container from a node that is well to target, and returns the replacement
// once that runs. A move that has begun is finished, whether or not ctx lasts.
func (w *Rescheduler) Move(ctx context.Context, swarmID string, target *engine.Engine) (replacement *engine.Container, err error) {
	err = w.jobs.run(ctx, swarmID, func() error {
		task, _ := w.Store.Task(swarmID)
		if !w.Movable(task) {
			return fault.Conflict("it has changed since the plan was made")
		}
		return w.move(task, planned, target)
	})
	if task, _ := w.Store.Task(swarmID); err == nil {
		replacement = target.Container(task.ContainerID)
	}
	return replacement, err
}

// Movable reports whether a task can be moved by itself, from a node that is well.
func (w *Rescheduler) Movable(task store.Task) bool {
	e := w.healthy(task.NodeID)
	if e == nil || task.Anchor != "" || task.Starting || len(task.Needs) > 0 {
		return false
	}
	c := e.Container(task.ContainerID)
	return c != nil && c.State.Running() == task.Running && len(w.dependentsOf(c)) == 0
}

// rescue replaces a task that was lost with its node or its engine. Another manager may have
// heard what this one has not, so all are asked what became of the container.
func (w *Rescheduler) rescue(task store.Task) error {
	seen, news, err := w.askAround(task)
	if news || err != nil { // the next round goes by the new record
		return err
	}
	if e := w.healthy(task.NodeID); e == nil || !EngineReplaced(task, e) {
		if err := w.checkStopped(task, task.NodeID, seen); err != nil {
			return err
		}
		restore, err := w.revokeLease(task)
		if err != nil {
			return err
		}
		defer restore()
	}
	return w.move(task, forced, nil)
}

func (w *Rescheduler) move(task store.Task, kind moveKind, target *engine.Engine) error {
	replacement, err := w.Cluster.Recreate(w.term, task, target)
	if err != nil {
		w.Metrics.Rescheduled(err)
		w.logFailure(task, err)
		return err
	}
	// A node that is back keeps its container, and the next round removes the replacement.
	e := w.healthy(task.NodeID)
	if isThere := e != nil && e.Container(task.ContainerID) != nil; isThere != (kind == planned) {
		return nil
	}
	moved, err := w.succeed(task, replacement, kind)
	if err != nil || !moved.Starting {
		return err
	}
	if kind == forced {
		return w.start(moved)
	}
	switch signalled, err := w.stopOriginal(e, task.ContainerID); {
	case err != nil:
		return err
	case !signalled && !wasCutShort(moved, e.Container(task.ContainerID)):
		return w.recordEnd(moved)
	}
	return w.launch(moved)
}

// succeed makes the replacement the task, and returns that.
func (w *Rescheduler) succeed(task store.Task, replacement *engine.Container, kind moveKind) (moved store.Task, err error) {
	written, err := w.change(task, func(was store.Task) *store.TaskChange {
		// It may have been stopped since the backup, or have ended while its replacement was being made.
		was.Running = was.Running && !was.Doubted && !w.isDone(was, w.Witness.Sight(was.NodeID, was.ContainerID))
		moved = w.embodied(was, replacement)
		moved.Starting = was.Running && replacement.State.StartedAt.IsZero()
		return &store.TaskChange{Put: &moved, PutLeftover: leftoverOf(was, kind)}
	})
	if written {
		w.Metrics.Rescheduled(nil)
		w.Log.WithField("name", task.Name).Infof("Rescheduled container %s from %s to %s as %s",
			task.ContainerID, w.nodeName(task.NodeID), replacement.Engine.Name(), replacement.ID)
	}
	return moved, err
}

// logFailure logs each new reason once. The last one is always in `shoal status`.
func (w *Rescheduler) logFailure(task store.Task, err error) {
	if w.term.Err() == nil && w.jobs.trouble(task.SwarmID) != err.Error() {
		w.Log.WithError(err).Warnf("Failed to reschedule container %s, and will keep trying", task.Name)
	}
}

// remove leaves the container's volumes, which nobody has asked to delete.
func remove(ctx context.Context, e *engine.Engine, id string) error {
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"force": {"1"}}})
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %.12s: %w", id, err)
	}
	e.Forget(id)
	return nil
}
