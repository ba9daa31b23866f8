package reschedule

import (
	"cmp"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// next compares a task with the view, and returns what to do about it. It does no I/O.
func (w *Rescheduler) next(task store.Task) step {
	for _, twin := range w.twinsOf(task) {
		if settle := w.settleTwin(task, twin); settle != nil {
			return step{do: settle, exclusive: true}
		}
	}
	e := w.healthy(task.NodeID)
	if e == nil {
		return w.nextWhileAway(task)
	}
	switch c := e.Container(task.ContainerID); {
	case c == nil || c.Superseded():
		return w.nextWhenGone(task, e, c)
	case w.isDone(task, w.Witness.Sight(task.NodeID, task.ContainerID)):
		return step{do: func() error { return w.recordEnd(task) }, exclusive: true}
	case task.Doubted && task.Starting && c.State.StartedAt.IsZero(): // its start may have been called off since
		return step{do: func() error { return w.update(task, w.markStopped) }, exclusive: true}
	case !w.hasRun(task, c.State.StartedAt):
		if reason := w.startHeld(task); reason != "" {
			return step{held: reason}
		}
		return step{do: func() error { return w.start(task) }, exclusive: true}
	case task.Starting:
		return step{do: func() error { return w.recordStart(task) }, exclusive: true}
	case task.Running && !c.State.Running():
		return step{do: func() error { return w.confirmEnded(task, e) }, exclusive: true, after: endPatience}
	case task.Doubted, w.Store.KeepsTaskHistory() && task.Installation != installationOf(e):
		return step{do: func() error { return w.confirmPresent(task, c) }, exclusive: task.Doubted}
	case !same(task, w.observed(task, c)):
		return step{do: func() error { return w.follow(task, e) }, exclusive: c.State.Running() != task.Running}
	case w.Store.Settings(e.ID).Availability == store.Drained:
		if reason := w.plannedMoveHeld(task, c); reason != "" {
			return step{held: reason}
		}
		return step{do: func() error { return w.move(task, planned, nil) }, exclusive: true, lane: e.ID}
	}
	return step{}
}

func (w *Rescheduler) nextWhileAway(task store.Task) step {
	switch {
	case w.isDone(task, w.Witness.Sight(task.NodeID, task.ContainerID)):
		return step{do: func() error { return w.recordEnd(task) }, exclusive: true}
	case task.Anchor != "" && w.Store.Removed(task.NodeID):
		return step{do: func() error { return w.drop(task) }}
	case task.Anchor != "": // no other node's word may lift it
		return step{held: task.Anchor}
	}
	if reason := w.lossHeld(task); reason != "" {
		return step{held: reason}
	}
	for _, c := range w.Containers.WithID(task.ContainerID) {
		if c.Engine.Healthy() { // its agent lost its data folder, and is back as a new node
			return step{do: func() error { return w.follow(task, c.Engine) }}
		}
	}
	if reason := cmp.Or(w.doubtHeld(task), w.awaitedNeed(task)); reason != "" {
		return step{held: reason}
	}
	return step{do: func() error { return w.rescue(task) }, exclusive: true}
}

// doubtHeld says why a task whose record may be out of date cannot be replaced.
func (w *Rescheduler) doubtHeld(task store.Task) string {
	if !task.Doubted {
		return ""
	}
	if _, belongs := w.Store.Node(task.NodeID); belongs {
		return fmt.Sprintf("it may have been stopped or removed since the backup or the recovered store was written, which only node %s can tell: "+
			"bring that back, or remove it to have the container made again, without a start", w.nodeName(task.NodeID))
	}
	return w.searchHeld()
}

// lossHeld says why a task cannot be taken from its node, which is away.
func (w *Rescheduler) lossHeld(task store.Task) string {
	switch verdict := w.monitor.Verdict(task.NodeID); {
	case !verdict.Lost:
		return fmt.Sprintf("node %s is not given up yet: %s", w.nodeName(task.NodeID), verdict.Reason)
	case task.Fenced && !w.leases.Expired(task.NodeID):
		return errLeased.Error()
	}
	return ""
}

// awaitedNeed says which container must move, and run, before this one can.
func (w *Rescheduler) awaitedNeed(task store.Task) string {
	for _, swarmID := range task.Needs {
		needed, covered := w.Store.Task(swarmID)
		if beside := needed.NodeID == task.NodeID && needed.Installation == task.Installation; covered && (beside || needed.Starting) {
			return fmt.Sprintf("it depends on %s, which has not moved", needed.Name)
		}
	}
	return ""
}

// plannedMoveHeld says why a container should not leave a node that is well.
func (w *Rescheduler) plannedMoveHeld(task store.Task, c *engine.Container) string {
	if task.Anchor != "" {
		return task.Anchor
	}
	if stranded := w.strandedBy(c, map[string]bool{}); stranded != nil {
		return fmt.Sprintf("%s depends on it, and cannot move", stranded.Name)
	}
	return w.awaitedNeed(task)
}

// strandedBy returns a container that needs c beside it, and could not follow it.
func (w *Rescheduler) strandedBy(c *engine.Container, seen map[string]bool) *engine.Container {
	seen[c.ID] = true
	for _, dependent := range w.dependentsOf(c) {
		if seen[dependent.ID] {
			continue
		}
		if task, covered := w.Store.TaskIn(dependent.ID); !covered || task.Anchor != "" || w.strandedBy(dependent, seen) != nil {
			return dependent
		}
	}
	return nil
}
