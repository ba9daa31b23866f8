package reschedule

import (
	"cmp"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// next compares a ward with the view, and returns what to do about it. It does no I/O.
func (w *Warden) next(ward store.Ward) step {
	for _, twin := range w.twinsOf(ward) {
		if settle := w.settleTwin(ward, twin); settle != nil {
			return step{do: settle, exclusive: true}
		}
	}
	e := w.healthy(ward.NodeID)
	if e == nil {
		return w.nextWhileAway(ward)
	}
	switch c := e.Container(ward.ContainerID); {
	case c == nil || c.Superseded():
		return w.nextWhenGone(ward, e, c)
	case w.isDone(ward, w.Witness.Sight(ward.NodeID, ward.ContainerID)):
		return step{do: func() error { return w.recordEnd(ward) }, exclusive: true}
	case ward.Doubted && ward.Starting && c.State.StartedAt.IsZero(): // its start may have been called off since
		return step{do: func() error { return w.update(ward, w.markStopped) }, exclusive: true}
	case !w.hasRun(ward, c.State.StartedAt):
		if reason := w.startHeld(ward); reason != "" {
			return step{held: reason}
		}
		return step{do: func() error { return w.start(ward) }, exclusive: true}
	case ward.Starting:
		return step{do: func() error { return w.recordStart(ward) }, exclusive: true}
	case ward.Running && !c.State.Running():
		return step{do: func() error { return w.confirmEnded(ward, e) }, exclusive: true, after: endPatience}
	case ward.Doubted, w.Store.KeepsWardHistory() && ward.Installation != installationOf(e):
		return step{do: func() error { return w.confirmPresent(ward, c) }, exclusive: ward.Doubted}
	case !same(ward, w.observed(ward, c)):
		return step{do: func() error { return w.follow(ward, e) }, exclusive: c.State.Running() != ward.Running}
	case w.Store.Settings(e.ID).Availability == store.Drained:
		if reason := w.plannedMoveHeld(ward, c); reason != "" {
			return step{held: reason}
		}
		return step{do: func() error { return w.move(ward, planned, nil) }, exclusive: true, lane: e.ID}
	}
	return step{}
}

func (w *Warden) nextWhileAway(ward store.Ward) step {
	switch {
	case w.isDone(ward, w.Witness.Sight(ward.NodeID, ward.ContainerID)):
		return step{do: func() error { return w.recordEnd(ward) }, exclusive: true}
	case ward.Anchor != "" && w.Store.Removed(ward.NodeID):
		return step{do: func() error { return w.drop(ward) }}
	case ward.Anchor != "": // no other node's word may lift it
		return step{held: ward.Anchor}
	}
	if reason := w.lossHeld(ward); reason != "" {
		return step{held: reason}
	}
	for _, c := range w.Containers.WithID(ward.ContainerID) {
		if c.Engine.Healthy() { // its agent lost its data folder, and is back as a new node
			return step{do: func() error { return w.follow(ward, c.Engine) }}
		}
	}
	if reason := cmp.Or(w.doubtHeld(ward), w.awaitedNeed(ward)); reason != "" {
		return step{held: reason}
	}
	return step{do: func() error { return w.rescue(ward) }, exclusive: true}
}

// doubtHeld says why a ward whose record may be out of date cannot be replaced.
func (w *Warden) doubtHeld(ward store.Ward) string {
	if !ward.Doubted {
		return ""
	}
	if _, belongs := w.Store.Node(ward.NodeID); belongs {
		return fmt.Sprintf("it may have been stopped or removed since the backup or the recovered store was written, which only node %s can tell: "+
			"bring that back, or remove it to have the container made again, without a start", w.nodeName(ward.NodeID))
	}
	return w.searchHeld()
}

// lossHeld says why a ward cannot be taken from its node, which is away.
func (w *Warden) lossHeld(ward store.Ward) string {
	switch verdict := w.vigil.Verdict(ward.NodeID); {
	case !verdict.Lost:
		return fmt.Sprintf("node %s is not given up yet: %s", w.nodeName(ward.NodeID), verdict.Reason)
	case ward.Fenced && !w.leases.Expired(ward.NodeID):
		return errLeased.Error()
	}
	return ""
}

// awaitedNeed says which container must move, and run, before this one can.
func (w *Warden) awaitedNeed(ward store.Ward) string {
	for _, swarmID := range ward.Needs {
		needed, covered := w.Store.Ward(swarmID)
		if beside := needed.NodeID == ward.NodeID && needed.Installation == ward.Installation; covered && (beside || needed.Starting) {
			return fmt.Sprintf("it depends on %s, which has not moved", needed.Name)
		}
	}
	return ""
}

// plannedMoveHeld says why a container should not leave a node that is well.
func (w *Warden) plannedMoveHeld(ward store.Ward, c *engine.Container) string {
	if ward.Anchor != "" {
		return ward.Anchor
	}
	if stranded := w.strandedBy(c, map[string]bool{}); stranded != nil {
		return fmt.Sprintf("%s depends on it, and cannot move", stranded.Name)
	}
	return w.awaitedNeed(ward)
}

// strandedBy returns a container that needs c beside it, and could not follow it.
func (w *Warden) strandedBy(c *engine.Container, seen map[string]bool) *engine.Container {
	seen[c.ID] = true
	for _, dependent := range w.dependentsOf(c) {
		if seen[dependent.ID] {
			continue
		}
		if ward, covered := w.Store.WardIn(dependent.ID); !covered || ward.Anchor != "" || w.strandedBy(dependent, seen) != nil {
			return dependent
		}
	}
	return nil
}
