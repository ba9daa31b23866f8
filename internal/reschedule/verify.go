package reschedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const concurrentQuestions = 4

// hasRun reports whether a task's container has had the start that its record asks for. A primary
// may have been lost between that start and the record of it.
func (w *Rescheduler) hasRun(task store.Task, started time.Time) bool {
	return !task.Starting || w.Store.KeepsTaskHistory() && started.After(task.Since)
}

// isDone reports whether a task that is on record as running has finished, or was stopped.
func (w *Rescheduler) isDone(task store.Task, seen Sighting) bool {
	return task.Running && seen.Final && seen.Ended.After(task.Since) && w.hasRun(task, seen.Started)
}

// wasStarted reports whether a task that is on record as stopped has been started since, and was
// last seen running. A start needs no quorum, so there may have been no primary to record it.
func (w *Rescheduler) wasStarted(task store.Task, seen Sighting) bool {
	return !task.Running && w.Store.KeepsTaskHistory() && seen.Started.After(task.Since) && seen.Ended.IsZero()
}

// markStopped edits a record to say that the present run is over, and that no other is due.
func (w *Rescheduler) markStopped(task *store.Task) {
	if task.Running {
		// Another manager may date the same start a little later, and an engine's clock may be ahead.
		task.Since = later(time.Now(), w.Witness.Sight(task.NodeID, task.ContainerID).Started)
	}
	task.Running, task.Starting = false, false
}

// recordEnd notes that a task is not to run again unless a user starts it.
func (w *Rescheduler) recordEnd(task store.Task) error {
	err := w.update(task, w.markStopped)
	if err == nil {
		w.Log.Infof("Container %s has ended, so a replacement would not be started", task.Name)
	}
	return err
}

// confirmEnded settles an end whose cause is unknown. If it was the fence that stopped the
// container, its user left it running, and it is started again.
func (w *Rescheduler) confirmEnded(task store.Task, e *engine.Engine) error {
	if err := e.Refresh(w.term, task.ContainerID); err != nil {
		return err
	}
	if err := checkStaysUp(w.term, e); err != nil {
		return err
	}
	if task.Fenced {
		if err := w.leases.Renew(w.term, e.ID); err != nil {
			return err
		}
	}
	switch c := e.Container(task.ContainerID); {
	case c == nil || c.State.Running():
		return nil
	case task.Fenced && w.leases.Stopped(e.ID, c.ID):
		return w.update(task, func(task *store.Task) { task.Starting, task.Since = true, endOf(c) })
	}
	return w.recordEnd(task)
}

// askAround asks every manager that is up about a task's container, and records any news. If it
// returns neither news nor an error, the record is as good as the managers can make it.
func (w *Rescheduler) askAround(task store.Task) (seen Sighting, news bool, err error) {
	others, down, err := w.Cluster.OtherSightings(w.term, task)
	seen = merge(append(others, w.Witness.Sight(task.NodeID, task.ContainerID))...)
	switch {
	case err != nil:
		return seen, false, err
	case seen.Removed && !task.Starting:
		return seen, true, w.drop(task)
	case w.isDone(task, seen):
		return seen, true, w.recordEnd(task)
	case w.wasStarted(task, seen):
		return seen, true, w.update(task, func(task *store.Task) { task.Running, task.Since = true, seen.Started })
	case !seen.Watched && len(down) > 0 && !w.Store.Removed(task.NodeID) && !restarts(task, 0):
		// A manager that is down can be passed over if another has watched the node to the last,
		// or if the container is a service that never finishes.
		err = fmt.Errorf("node %s was gone before any running manager started, so only manager %s, which is down, may know whether it has ended: "+
			"bring either back, or remove either with docker node rm", w.nodeName(task.NodeID), strings.Join(down, " or "))
	}
	return seen, false, err
}

// keepAsking collects what the other managers hear from nodes that this one cannot reach. It
// may be long until such a node is given up, and the manager that knows may fail meanwhile.
func (w *Rescheduler) keepAsking() {
	for w.sleep(roundInterval) {
		away := slices.DeleteFunc(w.Store.Tasks(), func(task store.Task) bool {
			return !task.Running || task.Anchor != "" || w.healthy(task.NodeID) != nil || w.monitor.Verdict(task.NodeID).Lost
		})
		_ = fanout.Each(away, concurrentQuestions, func(task store.Task) error { // what fails is asked again
			_, _, err := w.askAround(task)
			return err
		})
	}
}
