package reschedule

import (
	"reflect"

	"github.com/shoal-cluster/shoal/internal/store"
)

// change writes what edit makes of a task's present record, unless the task has been
// dropped or has become another container since it was read. Edit may return nil.
func (w *Rescheduler) change(read store.Task, edit func(store.Task) *store.TaskChange) (written bool, err error) {
	w.records.Lock(read.SwarmID)
	defer func() { _ = w.records.Unlock(read.SwarmID) }() // fails only for a key that is not locked
	task, ok := w.Store.Task(read.SwarmID)
	if !ok || task.ContainerID != read.ContainerID {
		return false, nil
	}
	change := edit(task)
	if change == nil {
		return false, nil
	}
	err = w.Store.ChangeTasks(w.term, *change)
	if change.PutLeftover != nil {
		w.Cluster.LeftoversChanged()
	}
	return err == nil, err
}

func (w *Rescheduler) update(read store.Task, edit func(*store.Task)) error {
	_, err := w.change(read, func(was store.Task) *store.TaskChange {
		is := was
		if edit(&is); reflect.DeepEqual(is, was) {
			return nil
		}
		return &store.TaskChange{Put: &is}
	})
	return err
}

func (w *Rescheduler) drop(read store.Task) error {
	_, err := w.change(read, func(store.Task) *store.TaskChange { return &store.TaskChange{Drop: read.SwarmID} })
	w.spareTrouble.Delete(read.SwarmID)
	w.refusedStart.Delete(read.SwarmID)
	return err
}

func leftoverOf(task store.Task, kind moveKind) *store.Leftover {
	return &store.Leftover{ContainerID: task.ContainerID, NodeID: task.NodeID, SwarmID: task.SwarmID, Name: task.Name, Planned: kind == planned}
}
