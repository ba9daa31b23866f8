package reschedule

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/reschedule/nodemonitor"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const concurrentPolls = 4

// This file brings a task's record up to date, by asking its engine or the other managers. It changes no container.

// updateRecord records what e shows of a task's container now.
func (r *records) updateRecord(ctx context.Context, task store.Task, e *view.Engine) error {
	// The view may date from before a stop that has been recorded, and must not undo that record.
	if c := e.Mirror.Container(task.ContainerID); c != nil && c.State.Running() && !task.Running {
		if err := e.Mirror.Refresh(ctx, c.ID); err != nil {
			return err
		}
	}
	return r.update(task, func(task *store.Task) {
		if c := e.Mirror.Container(task.ContainerID); c != nil {
			*task = r.observed(*task, c)
		}
	})
}

// confirmRecord records that the node's present engine has a task's container. If the record is from a backup, it also
// takes in the changes that users have made to the container since.
func (r *records) confirmRecord(ctx context.Context, task store.Task, c *view.Container) error {
	installation := installationOf(c.Engine)
	inspected, err := c.Engine.FetchJSON(ctx, get(c.ID, "json", nil))
	if err != nil {
		return err
	}
	return r.update(task, func(task *store.Task) {
		if task.Unconfirmed {
			task.Request = r.cluster.UpdatedRequest(task.Request, c, inspected)
		}
		task.Installation, task.Unconfirmed = installation, false
	})
}

// dropIfRemoved drops a task whose container was removed directly on its engine. It first reads the engine's identity
// again, because the engine that has just denied the container may be a new one that the view does not show yet.
func (r *records) dropIfRemoved(ctx context.Context, task store.Task, e *view.Engine) error {
	if err := e.RefreshInfo(ctx); err != nil {
		return err
	}
	if err := e.Mirror.RefreshResources(ctx, engine.Network); err != nil || EngineReplaced(task, e) {
		return err
	}
	return r.drop(task)
}

// askManagers asks every manager that is up about a task's container, and records anything new. If it reports neither
// a change nor an error, the record is as accurate as the managers can make it.
func (r *records) askManagers(ctx context.Context, task store.Task) (run LastRun, changed bool, err error) {
	others, down, err := r.cluster.OtherLastRuns(ctx, task)
	run = merge(append(others, r.runs.LastRun(task.NodeID, task.ContainerID))...)
	switch keepsHistory := r.store.Tasks.KeepsHistory(); {
	case err != nil:
		return run, false, err
	case run.Removed && !task.Starting:
		return run, true, r.drop(task)
	case isDone(task, run, keepsHistory):
		return run, true, r.recordEnd(task)
	case wasStarted(task, run, keepsHistory):
		return run, true, r.update(task, func(task *store.Task) { task.Running, task.Since = true, run.Started })
	case !run.Watched && len(down) > 0 && !r.store.Nodes.Removed(task.NodeID) && !restarts(task, 0):
		// A manager that is down can be skipped only if another one watched the node until it failed, or if the
		// container is a service that never finishes.
		err = fmt.Errorf("node %s was gone before any running manager started, so only manager %s, which is down, "+
			"may know whether it has ended: bring either back, or remove either with docker node rm",
			r.nodeName(task.NodeID), strings.Join(down, " or "))
	}
	return run, false, err
}

// pollManagers collects, until ctx ends, what the other managers learn from nodes that this one cannot reach. It may be
// long before such a node counts as lost, and the manager that knows of an exit may fail in the meantime.
func (r *records) pollManagers(ctx context.Context, monitor *nodemonitor.Monitor) {
	for pace.Pause(ctx, roundInterval) {
		unreachable := slices.DeleteFunc(r.store.Tasks.All(), func(task store.Task) bool {
			return !task.Running || task.PinReason != "" || r.healthy(task.NodeID) != nil || monitor.Verdict(task.NodeID).Lost
		})
		_ = fanout.Each(unreachable, concurrentPolls, func(task store.Task) error { // The next poll tries again.
			_, _, err := r.askManagers(ctx, task)
			return err
		})
	}
}
