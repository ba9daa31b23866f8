package reschedule

import (
	"context"
	"fmt"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// This file has the fourth step of a move: it starts a task's container.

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
	if err := m.carry(ctx, task); err != nil {
		return m.rollBack(ctx, task, notCarried(e, err))
	}
	err := m.startOn(ctx, e, task)
	if err == nil {
		return m.recordStart(task)
	}
	if engine.Refused(err) || errdefs.IsConflict(err) {
		err = fmt.Errorf("it does not start on node %s: %w", e.Name(), err)
		if _, original := m.originalOf(task); original != nil {
			return m.rollBack(ctx, task, err)
		}
		if len(m.predecessors(task)) == 0 {
			m.tryAnotherNode(ctx, task, e)
		}
	}
	return err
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
