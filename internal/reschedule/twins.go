package reschedule

import (
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// twinsOf returns the containers on healthy nodes that have a task's Swarm ID and name, and of
// which the store knows nothing: a primary stopped in the middle of a move, the store is from a
// backup, a node is back under a new key, or a node has made one up.
func (w *Rescheduler) twinsOf(task store.Task) (twins []*engine.Container) {
	for _, c := range w.Containers.Labelled(label.SwarmID, task.SwarmID) {
		if c.ID == task.ContainerID || c.Name != task.Name || !c.Engine.Healthy() || !c.Inspected() {
			continue
		}
		if _, covered := w.Store.TaskIn(c.ID); !covered && !w.Store.IsLeftover(c.ID) {
			twins = append(twins, c)
		}
	}
	return twins
}

// settleTwin returns what decides between a task and its twin, or nil if nothing can yet. Any
// node can report a twin, so it is the fate of the original that counts.
func (w *Rescheduler) settleTwin(task store.Task, twin *engine.Container) func() error {
	discard := func() error { return w.discard(task, twin) }
	allowed := w.Cluster.Allows(task, twin.Engine)
	e := w.healthy(task.NodeID)
	if e == nil {
		switch {
		case !allowed && task.Doubted: // the node's labels may be newer than the backup
			return nil
		case !allowed:
			return discard
		case w.lossHeld(task) != "":
			return nil
		case task.Anchor != "" || twin.State.StartedAt.IsZero() && !task.Doubted: // it may be half made
			return discard
		}
		return func() error { return w.succeedLost(task, twin) }
	}
	switch own := e.Container(task.ContainerID); {
	case task.Doubted && allowed && task.Anchor == "" && twin.Labels[label.Replaces] != "" && own != nil &&
		twin.Created.After(own.Created) && !twin.State.StartedAt.IsZero(): // it took over since the backup
		return func() error { return w.yieldTo(task, twin) }
	case own != nil && own.Name == task.Name, !allowed && task.Starting:
		return discard
	case own != nil && !own.Superseded(), !allowed: // the task gives up the name, and the twin may be all that is left
		return nil
	case own != nil:
		return func() error { return w.yieldTo(task, twin) }
	}
	return w.ifGone(task, e, func() error { return w.yieldTo(task, twin) })
}

func (w *Rescheduler) succeedLost(task store.Task, twin *engine.Container) error {
	restore, err := w.revokeLease(task)
	if err != nil {
		return err
	}
	defer restore()
	return w.yieldTo(task, twin)
}

func (w *Rescheduler) yieldTo(task store.Task, twin *engine.Container) error {
	_, err := w.succeed(task, twin, forced)
	return err
}

// discard makes a twin a leftover, unless it has never run and so has nothing to keep.
func (w *Rescheduler) discard(task store.Task, twin *engine.Container) error {
	if twin.State.StartedAt.IsZero() {
		return remove(w.term, twin.Engine, twin.ID)
	}
	leftover := store.Leftover{ContainerID: twin.ID, NodeID: twin.Engine.ID, SwarmID: task.SwarmID, Name: task.Name}
	_, err := w.change(task, func(store.Task) *store.TaskChange { return &store.TaskChange{PutLeftover: &leftover} })
	return err
}
