package reschedule

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/moby/locker"

	"github.com/shoal-cluster/shoal/internal/store"
)

// records writes the changes to existing tasks, one at a time for each. It is safe for concurrent use.
type records struct {
	*base
	term  context.Context // A write lasts as long as the term, even if the client that caused it has gone.
	locks locker.Locker   // by Swarm ID

	// These are kept only in memory, by Swarm ID, and are forgotten when the task is dropped.
	backupProblems sync.Map // a sentence that says why the task's image has no backup copy
	refusedBy      sync.Map // the IDs of the nodes that have refused to start the task's replacement
}

// change passes a task's present record to edit, and writes the result unless that is nil. It does nothing if the task
// has been dropped, or has got another container, since the caller read it.
func (r *records) change(read store.Task, edit func(store.Task) *store.TaskChange) error {
	r.locks.Lock(read.SwarmID)
	defer func() { _ = r.locks.Unlock(read.SwarmID) }() // It fails only for a key that is not locked.
	task, ok := r.store.Tasks.Get(read.SwarmID)
	if !ok || task.ContainerID != read.ContainerID {
		return nil
	}
	change := edit(task)
	if change == nil {
		return nil
	}
	err := r.store.Tasks.Change(r.term, *change)
	if change.PutReplaced != nil {
		r.cluster.ReplacedChanged()
	}
	return err
}

// write is change for a caller whose change does not depend on the present record.
func (r *records) write(read store.Task, change store.TaskChange) error {
	return r.change(read, func(store.Task) *store.TaskChange { return &change })
}

// update is change for a caller that only edits the task. It writes nothing if the edit makes no difference.
func (r *records) update(read store.Task, edit func(*store.Task)) error {
	return r.change(read, func(was store.Task) *store.TaskChange {
		is := was
		if edit(&is); reflect.DeepEqual(is, was) {
			return nil
		}
		return &store.TaskChange{Put: &is}
	})
}

func (r *records) drop(read store.Task) error {
	defer r.backupProblems.Delete(read.SwarmID)
	defer r.refusedBy.Delete(read.SwarmID)
	return r.write(read, store.TaskChange{Drop: read.SwarmID})
}

// recordEnd records that a task is not to run again unless a user starts it.
func (r *records) recordEnd(task store.Task) error {
	err := r.update(task, r.markStopped)
	if err == nil {
		r.log.Infof("Container %s has ended, so a replacement would not be started", task.Name)
	}
	return err
}

// markStopped edits a task to say that its present run is over, and that no other is due.
func (r *records) markStopped(task *store.Task) {
	if task.Running {
		// Since must not be before the run's start, or that start would look like a new one. Another manager may date
		// the start a little later than this one does, and the engine's clock may be ahead.
		task.Since = later(time.Now(), r.runs.LastRun(task.NodeID, task.ContainerID).Started)
	}
	task.Running, task.Starting = false, false
}
