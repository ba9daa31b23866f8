package reschedule

import (
	"context"

	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// This file has the first two steps of a move: it gives a task another container.

// moveKind says whether the original can be stopped before its replacement starts.
type moveKind bool

const (
	planned moveKind = true  // The original is on a healthy node.
	forced  moveKind = false // The original is lost, or will be cleared up later.
)

// mover replaces a task's container with another, starts that, and clears up the original. Its methods run as steps of
// the runner, which are exclusive except for the clearing up. Their context is always the term.
type mover struct {
	*base
	records *records
	fencing *fencing
	runner  *runner // It knows how a task's previous step failed, so that a failure that repeats is logged only once.
	metrics *metrics.Metrics
}

// failOver replaces a container that was lost with its node or its engine. Another manager may have seen it end, so
// all of them are asked first.
func (m *mover) failOver(ctx context.Context, task store.Task) error {
	run, changed, err := m.records.askManagers(ctx, task)
	if changed || err != nil { // The next round decides again, from the new record.
		return err
	}
	move := func() error {
		if _, undone, err := m.switchBack(task); undone || err != nil { // Its original has its files.
			return err
		}
		return m.move(ctx, task, forced, nil)
	}
	if e := m.healthy(task.NodeID); e != nil && EngineReplaced(task, e) {
		return move() // The container went with the old engine, so it cannot be running.
	}
	if err := m.fencing.checkStopped(task, task.NodeID, run); err != nil {
		return err
	}
	return m.fencing.withoutLease(task, move)
}

// move takes the first four steps that the package comment lists. If target is nil, the scheduler chooses a node.
func (m *mover) move(ctx context.Context, task store.Task, kind moveKind, target *view.Engine) error {
	replacement, err := m.cluster.Recreate(ctx, task, target)
	if err != nil {
		m.metrics.Rescheduled(err)
		if ctx.Err() == nil && m.runner.problem(task.SwarmID) != err.Error() {
			m.log.WithError(err).Warnf("Failed to reschedule container %s, and will keep trying", task.Name)
		}
		return err
	}
	// A lost node may have come back meanwhile, or a healthy one may have failed. The move is then given up, and the
	// next round deals with the replacement as a duplicate.
	e := m.healthy(task.NodeID)
	if isThere := e != nil && e.Mirror.Container(task.ContainerID) != nil; isThere != (kind == planned) {
		return nil
	}
	if kind == planned {
		return m.takeOver(ctx, task, e.Mirror.Container(task.ContainerID), replacement)
	}
	if m.hasEnded(task) { // The replacement would not tell how.
		return nil
	}
	moved, err := m.switchTo(task, replacement, asReplaced(task, forced))
	if err != nil || !moved.Starting {
		return err
	}
	return m.start(ctx, moved)
}

// switchTo points a task at its replacement and records the original as replaced, in one write. It returns the task,
// which is zero if nothing was written.
func (m *mover) switchTo(task store.Task, c *view.Container, original *store.Replaced) (moved store.Task, err error) {
	err = m.records.change(task, func(was store.Task) *store.TaskChange {
		// The replacement is not started if a user may have stopped the original since a backup, or if the original
		// has ended while the replacement was being created.
		was.Running = was.Running && !was.Unconfirmed && !m.hasEnded(was)
		if original.Planned && was.Running != task.Running { // A later round moves it as it is now.
			return nil
		}
		moved = m.withContainer(was, c)
		moved.Starting = was.Running && !c.HasStarted()
		return &store.TaskChange{Put: &moved, PutReplaced: original}
	})
	if err == nil && moved.ContainerID != "" {
		m.metrics.Rescheduled(nil)
		m.log.WithField("name", task.Name).Infof("Rescheduled container %s from %s to %s as %s",
			task.PublicID(), m.nodeName(task.NodeID), c.Engine.Name(), c.ID)
	}
	return moved, err
}

// asReplaced returns the record of a task's present container once that has been replaced.
func asReplaced(task store.Task, kind moveKind) *store.Replaced {
	return &store.Replaced{
		ContainerID: task.ContainerID, NodeID: task.NodeID, SwarmID: task.SwarmID, Name: task.Name, Planned: kind == planned,
	}
}

// recreate creates a replacement again after it has vanished before its first start, which happens when a prune
// coincides with a move. Its user asked for a running container, and has not removed that.
func (m *mover) recreate(ctx context.Context, task store.Task, e *view.Engine) error {
	if _, undone, err := m.switchBack(task); undone || err != nil { // Its original has its files.
		return err
	}
	again, err := m.cluster.Recreate(ctx, task, e)
	if err != nil {
		return err
	}
	return m.records.update(task, func(task *store.Task) { *task = m.withContainer(*task, again) })
}

// promote makes an existing container the task's. A later round starts it, if that is due.
func (m *mover) promote(task store.Task, c *view.Container) error {
	_, err := m.switchTo(task, c, asReplaced(task, forced))
	return err
}

// discard removes a duplicate that has never run. One that has run may hold data, so it is recorded as replaced.
func (m *mover) discard(ctx context.Context, task store.Task, dup *view.Container) error {
	if !dup.HasStarted() {
		return remove(ctx, dup.Engine, dup.ID)
	}
	replaced := store.Replaced{ContainerID: dup.ID, NodeID: dup.Engine.ID, SwarmID: task.SwarmID, Name: task.Name}
	return m.records.write(task, store.TaskChange{PutReplaced: &replaced})
}
