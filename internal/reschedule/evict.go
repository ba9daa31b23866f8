package reschedule

import (
	"context"
	"net/url"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const (
	// evictPatience keeps a node that misbehaves from holding up its own removal.
	evictPatience       = 10 * time.Second
	concurrentEvictions = 32
)

// Evict stops the containers that will be replaced once a node which is still up has been removed.
// Nobody could stop them afterwards. If the node is still there at release, they are started
// again. The rescheduler may be nil.
func (w *Rescheduler) Evict(nodeID string) (release func()) {
	if w == nil || w.healthy(nodeID) == nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(w.term, evictPatience)
	defer cancel()
	tasks := w.Store.TasksOn(nodeID)
	leaves, err := fanout.Map(tasks, concurrentEvictions, func(task store.Task) (func(), error) {
		leave, err := w.jobs.use(ctx, task.SwarmID)
		if err != nil {
			return nil, err
		}
		return leave, w.evict(ctx, task)
	})
	if err != nil {
		w.Log.WithError(err).Warnf("Node %s has not stopped all of its reschedulable containers: stop them on its host", w.nodeName(nodeID))
	}
	return func() {
		for _, leave := range leaves {
			if leave != nil {
				leave()
			}
		}
	}
}

func (w *Rescheduler) evict(ctx context.Context, task store.Task) error {
	c := w.viewOf(task.NodeID, task.ContainerID)
	if c == nil || !c.State.Running() || task.Anchor != "" || len(w.Cluster.Refuges(task)) == 0 {
		return nil
	}
	// The record asks for a new start, so that no manager takes this end for a user's stop.
	err := w.update(task, func(task *store.Task) {
		task.Running, task.Starting, task.Since = true, true, later(time.Now(), c.State.StartedAt)
	})
	if err != nil {
		return err
	}
	wasRunning, err := stop(ctx, c.Engine, c.ID, url.Values{"t": {"1"}})
	if err == nil && !wasRunning {
		return w.recordEnd(task)
	}
	return err
}
