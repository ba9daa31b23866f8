package reschedule

import (
	"context"
	"net/url"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// This file has the last step of a move: it clears up the container that was replaced.

// clearUpStep returns what to do about a replaced container. It does no I/O.
func (m *mover) clearUpStep(ctx context.Context, replaced store.Replaced) step {
	e := m.engineOf(replaced)
	// The original of a planned move is needed until its replacement has started, in case the move is rolled back.
	if task, _ := m.store.Tasks.Get(replaced.SwarmID); e == nil || replaced.Planned && task.Starting {
		return step{}
	}
	return step{do: func() error {
		if !m.store.Tasks.IsReplaced(replaced.ContainerID) { // The move has been rolled back since the round began.
			return nil
		}
		if err := m.clearUp(ctx, replaced, e); err != nil {
			return err
		}
		defer m.cluster.ReplacedChanged()
		return m.store.Tasks.Change(ctx, store.TaskChange{DropReplaced: replaced.ContainerID})
	}}
}

// engineOf returns the healthy engine that has a replaced container, or nil. That is not the engine on record if the
// node has come back under a new key.
func (m *mover) engineOf(replaced store.Replaced) *view.Engine {
	if e := m.healthy(replaced.NodeID); e != nil {
		return e
	}
	for _, e := range m.engines.All() { // The inventory cannot help, as it leaves replaced containers out.
		// The name must match too. Otherwise a node could have any container of another node stopped, by reporting a
		// duplicate with that container's ID.
		c := e.Mirror.Container(replaced.ContainerID)
		if c != nil && e.Healthy() && (c.Name == replaced.Name || c.Superseded()) {
			return e
		}
	}
	return nil
}

// clearUp stops a replaced container, takes away its restart policy, and renames it as superseded. It is kept for its
// logs, files and anonymous volumes, and is removed only if its replacement lacks none of those.
func (m *mover) clearUp(ctx context.Context, replaced store.Replaced, e *view.Engine) error {
	id, grace := replaced.ContainerID, url.Values{}
	if !replaced.Planned { // It may have been running beside its replacement, which must end quickly.
		grace.Set("t", "1")
	}
	wasRunning, err := stop(ctx, e, id, grace)
	if err != nil {
		return err
	}
	if err := e.Mirror.Refresh(ctx, id); err != nil {
		return err
	}
	c := e.Mirror.Container(id)
	switch {
	case c == nil || c.Superseded():
		return nil
	case replaced.Carried == store.CarriedAll && !wasRunning && !slices.ContainsFunc(c.Volumes, engine.IsID),
		m.isEmpty(ctx, c, replaced):
		return remove(ctx, e, id)
	}
	if _, err := e.Fetch(ctx, post(id, "update", nil).WithJSON(`{"RestartPolicy":{"Name":"no"}}`)); err != nil {
		return err
	}
	name := view.SupersededName(c.Name, id)
	if _, err := e.Fetch(ctx, post(id, "rename", url.Values{"name": {name}})); err != nil {
		return err
	}
	m.log.Infof("The original of container %s is kept on node %s, stopped and renamed to %s",
		replaced.Name, e.Name(), name)
	return e.Mirror.Refresh(ctx, id)
}

// isEmpty reports whether a replaced container is sure to hold nothing. One that has never run may still have been
// given files by docker cp, unless it was created for a move that was rolled back.
func (m *mover) isEmpty(ctx context.Context, c *view.Container, replaced store.Replaced) bool {
	if !hasNeverRun(c) {
		return false
	}
	if task, ok := m.store.Tasks.Get(replaced.SwarmID); ok && c.Labels[label.Replaces] == task.ContainerID {
		return true
	}
	if c.State.Ended() { // Its agent has the logs of a run before its last move.
		return false
	}
	changes, err := c.Engine.FetchJSON(ctx, get(c.ID, "changes", nil))
	return err == nil && len(changes.Array()) == 0 && !slices.ContainsFunc(c.Volumes, engine.IsID)
}
