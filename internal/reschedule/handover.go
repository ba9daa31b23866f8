package reschedule

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// This file has what only a planned move does: it hands the original's files and clients over to the replacement.
//
// Until the replacement has started, the original is the only one that is sure to be whole. So whatever goes wrong
// before that has the same cure: the task gets its original back, and a later round decides afresh.

// takeOver has a replacement take the place of an original on a healthy node.
func (m *mover) takeOver(ctx context.Context, task store.Task, original, replacement *view.Container) error {
	if original == nil || original.State.Running() != task.Running {
		return nil // It has ended or started meanwhile, and its replacement would not tell of that.
	}
	release, err := m.cluster.HoldOffPrunes(ctx, original.Engine, replacement.Engine)
	if err != nil {
		return err
	}
	defer release()
	if replacement.Engine.Mirror.Container(replacement.ID) == nil { // A prune came first.
		return nil
	}
	replaced := asReplaced(task, planned)
	if !task.Running { // Until the switch, a replacement that has only some of the files is a mere duplicate.
		carried, err := m.cluster.Carry(ctx, original, replacement, func() error { return nil })
		if err != nil {
			// A round that removed it would count as a success, and so take away the problem and the retry's delay.
			_ = remove(ctx, replacement.Engine, replacement.ID)
			return notCarried(replacement.Engine, err)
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
	switch signalled, err := stopOriginal(ctx, original.Engine, original.ID); {
	case err != nil:
		return err
	case !signalled && !wasCutShort(moved, original.Engine.Mirror.Container(original.ID)):
		return m.endWithOriginal(moved)
	}
	return m.launch(ctx, moved)
}

func notCarried(to *view.Engine, err error) error {
	return fmt.Errorf("its files did not reach node %s: %w", to.Name(), err)
}

// carry gives a task's container the files and logs of its stopped original, if that is due and possible. The store
// knows of the first byte beforehand, so that no primary starts a container which has only some of them.
func (m *mover) carry(ctx context.Context, task store.Task) error {
	replacement := m.containerOf(task)
	replaced, original := m.originalOf(task)
	if replacement == nil || original == nil || replaced.Carried == store.CarriedAll {
		return nil
	}
	mark := func(carried store.Carried) error {
		replaced.Carried = carried
		return m.records.write(task, store.TaskChange{PutReplaced: &replaced})
	}
	carried, err := m.cluster.Carry(ctx, original, replacement, func() error { return mark(store.CarriedPart) })
	if !carried {
		return err
	}
	return mark(store.CarriedAll)
}

// originalOf returns the record of the container that a task is leaving in a planned move, which is zero once the
// replacement has started. It also returns that container, if its node is healthy and has it.
func (b *base) originalOf(task store.Task) (store.Replaced, *view.Container) {
	if !task.Starting {
		return store.Replaced{}, nil
	}
	replacement := b.containerOf(task)
	candidates := slices.DeleteFunc(b.predecessors(task), func(replaced store.Replaced) bool {
		if replacement == nil { // Only a task whose container has run has a Since.
			return !task.Since.IsZero()
		}
		return replacement.HasStarted() || replaced.ContainerID != replacement.Labels[label.Replaces]
	})
	if len(candidates) == 0 {
		return store.Replaced{}, nil
	}
	started := func(r store.Replaced) time.Time { return b.runs.LastRun(r.NodeID, r.ContainerID).Started }
	latest := slices.MaxFunc(candidates, func(x, y store.Replaced) int { return started(x).Compare(started(y)) })
	if e := b.healthy(latest.NodeID); e != nil {
		return latest, e.Mirror.Container(latest.ContainerID)
	}
	return latest, nil
}

// endWithOriginal is for an original that has finished by itself during its move. It is the task's container again,
// since only it has the exit code.
func (m *mover) endWithOriginal(task store.Task) error {
	task, _, err := m.switchBack(task)
	if err != nil {
		return err
	}
	return m.records.recordEnd(task)
}

// rollBack runs the original of a planned move again, because its replacement cannot run.
func (m *mover) rollBack(ctx context.Context, task store.Task, cause error) error {
	back, undone, err := m.switchBack(task)
	if !undone {
		return cmp.Or(err, cause)
	}
	if err := m.start(ctx, back); err != nil {
		return err
	}
	return fmt.Errorf("%w, as %w", errRolledBack, cause)
}

// undoMove gives up a replacement that has only some of its files.
func (m *mover) undoMove(ctx context.Context, task store.Task, e *view.Engine) error {
	if _, undone, err := m.switchBack(task); undone || err != nil {
		return err
	}
	return remove(ctx, e, task.ContainerID) // Its original has been removed, so it is made again without them.
}

// switchBack makes the original of an unfinished planned move the task's container again, if there is one. If its node
// has failed, the task then fails over like any other. It returns the task as it is afterwards.
func (m *mover) switchBack(task store.Task) (_ store.Task, undone bool, err error) {
	replaced, original := m.originalOf(task)
	back := task
	switch {
	case original != nil:
		back = WithContainer(task, original)
		back.Since = endOf(original)
	case replaced.ContainerID != "" && m.healthy(replaced.NodeID) == nil:
		back.ContainerID, back.NodeID, back.Installation = replaced.ContainerID, replaced.NodeID, ""
		back.Since = later(time.Now(), m.runs.LastRun(replaced.NodeID, replaced.ContainerID).Started)
	default:
		return task, false, nil
	}
	// A start whose answer was lost may have reached the replacement, which is then to be stopped first.
	mayRun := moveKind(m.healthy(task.NodeID) != nil && replaced.Carried != store.CarriedPart)
	change := store.TaskChange{Put: &back, DropReplaced: replaced.ContainerID, PutReplaced: asReplaced(task, mayRun)}
	replacement := m.containerOf(task)
	if err := m.records.write(task, change); err != nil {
		return task, false, err
	}
	if replacement != nil && original != nil {
		m.cluster.HandOver(replacement, original)
	}
	return back, true, nil
}
