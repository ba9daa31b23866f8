package reschedule

import (
	"cmp"
	"context"
	"fmt"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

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
	move := func() error { return m.move(ctx, task, forced, nil) }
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
	moved, err := m.switchTo(task, replacement, asReplaced(task, forced))
	if err != nil || !moved.Starting {
		return err
	}
	return m.start(ctx, moved)
}

// takeOver has a replacement take the place of an original on a healthy node.
func (m *mover) takeOver(ctx context.Context, task store.Task, original, replacement *view.Container) error {
	if original == nil || original.State.Running() != task.Running && !task.Starting {
		return nil // It has ended or started meanwhile, and its replacement would not tell of that.
	}
	replaced := asReplaced(task, planned)
	if !task.Running { // Until the switch, a replacement that has only some of the files is a mere duplicate.
		carried, err := m.cluster.Carry(ctx, original, replacement, func() error { return nil })
		if err != nil {
			return err
		} else if carried {
			replaced.Carried = store.CarriedAll
		}
	}
	moved, err := m.switchTo(task, replacement, replaced)
	if err != nil || moved.ContainerID == "" {
		return err
	}
	if m.cluster.HandOver(original, replacement); !moved.Starting {
		return nil
	}
	e := original.Engine
	signalled, err := stopOriginal(ctx, e, original.ID)
	if err != nil {
		return err
	}
	stopped := e.Mirror.Container(original.ID)
	if stopped != nil && original.State.Running() {
		m.cluster.ReportExit(replacement, stopped.State.ExitCode)
	}
	if !signalled && !wasCutShort(moved, stopped) {
		return m.endWithOriginal(moved)
	}
	return m.launch(ctx, moved)
}

// endWithOriginal is for an original that has finished by itself during its move. It is the task's container again,
// since only it has the exit code.
func (m *mover) endWithOriginal(task store.Task) error {
	back, err := m.switchBack(task)
	if err != nil {
		return err
	}
	return m.records.recordEnd(*cmp.Or(back, &task))
}

// switchTo points a task at its replacement and records the original as replaced, in one write. It returns the task,
// which is zero if it has been dropped or moved since it was read.
func (m *mover) switchTo(task store.Task, replacement *view.Container, original *store.Replaced) (moved store.Task, err error) {
	var lost bool // whether clients take the original to be running still
	err = m.records.change(task, func(was store.Task) *store.TaskChange {
		// The replacement is not started if a user may have stopped the original since a backup, or if the original
		// has ended while the replacement was being created.
		run := m.runs.LastRun(was.NodeID, was.ContainerID)
		was.Running = was.Running && !was.Unconfirmed && !isDone(was, run, m.store.Tasks.KeepsHistory())
		moved = m.withContainer(was, replacement)
		moved.Starting, lost = was.Running && !replacement.HasStarted(), was.Running && !was.Starting && run.Ended.IsZero()
		return &store.TaskChange{Put: &moved, PutReplaced: original}
	})
	if err == nil && moved.ContainerID != "" {
		if m.metrics.Rescheduled(nil); lost && moved.Starting && !original.Planned {
			m.cluster.ReportExit(replacement, lostExitCode)
		}
		m.log.WithField("name", task.Name).Infof("Rescheduled container %s from %s to %s as %s",
			task.PublicID(), m.nodeName(task.NodeID), replacement.Engine.Name(), replacement.ID)
	}
	return moved, err
}

// asReplaced returns the record of a task's present container once that has been replaced.
func asReplaced(task store.Task, kind moveKind) *store.Replaced {
	return &store.Replaced{
		ContainerID: task.ContainerID, NodeID: task.NodeID, SwarmID: task.SwarmID, Name: task.Name, Planned: kind == planned,
	}
}

// start stops a task's predecessors, and then starts its container unless the original turns out to have finished.
func (m *mover) start(ctx context.Context, task store.Task) error {
	for _, original := range m.predecessors(task) {
		e := m.healthy(original.NodeID)
		if e == nil {
			continue
		}
		if signalled, err := stopOriginal(ctx, e, original.ContainerID); err != nil {
			return err
		} else if !signalled && hasFinished(ctx, task, e.Mirror.Container(original.ContainerID), m.containerOf(task)) {
			return m.endWithOriginal(task)
		}
	}
	return m.launch(ctx, task)
}

// launch starts the container of a task whose predecessors have been stopped. If the engine refuses, a planned move is
// rolled back, and any other goes on to another node.
func (m *mover) launch(ctx context.Context, task store.Task) error {
	e := m.healthy(task.NodeID)
	if e == nil || e.Mirror.Container(task.ContainerID) == nil || m.fencing.startBlocker(task) != "" {
		return fault.Unavailable("a node changed while it was being started")
	}
	if ready, err := m.carry(ctx, task, e); !ready {
		return err
	}
	err := m.startOn(ctx, e, task)
	if err == nil {
		return m.recordStart(task)
	}
	if engine.Refused(err) || errdefs.IsConflict(err) {
		err = fmt.Errorf("it does not start on node %s: %w", e.Name(), err)
		if len(m.predecessors(task)) > 0 {
			return m.rollBack(ctx, task, err)
		}
		m.tryAnotherNode(ctx, task, e)
	}
	return err
}

// carry gives the replacement on e the files and logs of its stopped original, and reports whether it may start. If that
// fails, the original runs again. If the original's node has failed half-way, the replacement is made anew.
func (m *mover) carry(ctx context.Context, task store.Task, e *view.Engine) (ready bool, err error) {
	replacement := e.Mirror.Container(task.ContainerID)
	replaced, original := m.originalOf(task)
	if replacement == nil || replaced == nil || replaced.Carried == store.CarriedAll || replacement.HasStarted() {
		return true, nil
	}
	mark := func(carried store.Carried) error {
		replaced.Carried = carried
		return m.records.write(task, store.TaskChange{PutReplaced: replaced})
	}
	if original != nil {
		carried, err := m.cluster.Carry(ctx, original, replacement, func() error { return mark(store.CarriedPart) })
		switch {
		case carried:
			err = mark(store.CarriedAll)
			return err == nil, err
		case err != nil && original.Engine.Healthy() && ctx.Err() == nil:
			return false, m.rollBack(ctx, task, fmt.Errorf("its files did not reach node %s: %w", e.Name(), err))
		case err != nil:
			return false, err
		}
	}
	if replaced.Carried == "" {
		return true, nil
	}
	if err := remove(ctx, e, replacement.ID); err != nil {
		return false, err
	}
	return false, mark("")
}

// originalOf returns the record of the container from which a planned move has made a task's present one, or nil. It
// also returns that container, if its node is healthy.
func (m *mover) originalOf(task store.Task) (*store.Replaced, *view.Container) {
	replacement := m.containerOf(task)
	for _, replaced := range m.predecessors(task) {
		if replacement == nil || replaced.ContainerID != replacement.Labels[label.Replaces] {
			continue
		}
		if source := m.healthy(replaced.NodeID); source != nil {
			return &replaced, source.Mirror.Container(replaced.ContainerID)
		}
		return &replaced, nil
	}
	return nil, nil
}

func (m *mover) startOn(term context.Context, e *view.Engine, task store.Task) error {
	if err := m.fencing.leaseForStart(term, task); err != nil {
		return err
	}
	c := e.Mirror.Container(task.ContainerID)
	if c == nil {
		return fault.Unavailable("it was removed while it was being started")
	}
	release, err := m.cluster.HoldForStart(c)
	if err != nil {
		return err
	}
	defer release()
	if err := m.store.Raft.Verify(term, term); err != nil {
		return err
	}
	if err := m.cluster.StartReplacement(term, c); err != nil {
		return err
	}
	return e.Mirror.Refresh(term, task.ContainerID)
}

func (m *mover) recordStart(task store.Task) error {
	m.records.refusedBy.Delete(task.SwarmID)
	return m.records.update(task, func(task *store.Task) { task.Starting = false })
}

// rollBack runs the original of a planned move again, because its replacement does not start.
func (m *mover) rollBack(ctx context.Context, task store.Task, cause error) error {
	back, err := m.switchBack(task)
	if back == nil || err != nil {
		return cmp.Or(err, cause)
	}
	if err := m.start(ctx, *back); err != nil {
		return err
	}
	return fmt.Errorf("%w, as %w", errRolledBack, cause)
}

// switchBack makes the original of a planned move the task's container again. It returns the task, or nil if the
// original cannot be reached.
func (m *mover) switchBack(task store.Task) (*store.Task, error) {
	replacement := m.containerOf(task)
	_, original := m.originalOf(task)
	if original == nil {
		return nil, nil
	}
	back := WithContainer(task, original)
	back.Since = endOf(original)
	change := store.TaskChange{Put: &back, DropReplaced: original.ID, PutReplaced: asReplaced(task, planned)}
	if err := m.records.write(task, change); err != nil {
		return nil, err
	}
	m.cluster.HandOver(replacement, original)
	return &back, nil
}

// tryAnotherNode moves a replacement that e refuses to start, perhaps over a port or a device that the scheduler cannot
// see. Each node is tried once. The last one keeps the replacement, and later rounds keep trying to start it there.
func (m *mover) tryAnotherNode(ctx context.Context, task store.Task, e *view.Engine) {
	if c := e.Mirror.Container(task.ContainerID); c == nil || !hasNeverRun(c) || task.PinReason != "" {
		return
	}
	stored, _ := m.records.refusedBy.Load(task.SwarmID)
	refused, _ := stored.([]string)
	if next, err := m.cluster.Recreate(ctx, task, nil, refused...); err == nil {
		m.records.refusedBy.Store(task.SwarmID, append(refused, e.ID))
		_ = m.promote(task, next) // If that fails, the next round removes the new container as a duplicate.
	}
}

// recreate creates a replacement again after it has vanished before its first start, which happens when a prune
// coincides with a move. Its user asked for a running container, and has not removed that.
func (m *mover) recreate(ctx context.Context, task store.Task, e *view.Engine) error {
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
