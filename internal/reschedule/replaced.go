package reschedule

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// nextForLeftover returns what to do about a container that has been replaced.
func (w *Rescheduler) nextForLeftover(leftover store.Leftover) step {
	e := w.holderOf(leftover)
	// It may be needed yet, if its replacement will not start.
	if task, _ := w.Store.Task(leftover.SwarmID); e == nil || leftover.Planned && task.Starting {
		return step{}
	}
	return step{do: func() error {
		if !w.Store.IsLeftover(leftover.ContainerID) { // a move was undone since the round began
			return nil
		}
		if err := w.putAway(leftover, e); err != nil {
			return err
		}
		defer w.Cluster.LeftoversChanged()
		return w.Store.ChangeTasks(w.term, store.TaskChange{DropLeftover: leftover.ContainerID})
	}}
}

// holderOf returns the healthy node that has a leftover, or nil. It is not the one on record
// if that has come back under a new key.
func (w *Rescheduler) holderOf(leftover store.Leftover) *engine.Engine {
	if e := w.healthy(leftover.NodeID); e != nil {
		return e
	}
	for _, e := range w.Engines.All() { // the inventory leaves leftovers out
		// By the ID alone, a node could have any other's container stopped.
		if c := e.Container(leftover.ContainerID); c != nil && e.Healthy() && (c.Name == leftover.Name || c.Superseded()) {
			return e
		}
	}
	return nil
}

// putAway keeps a leftover for its logs, files and anonymous volumes: stopped, under another
// name, and with no restart policy. It removes one that has none of those.
func (w *Rescheduler) putAway(leftover store.Leftover, e *engine.Engine) error {
	id, grace := leftover.ContainerID, url.Values{}
	if !leftover.Planned { // it has run unwatched, beside its replacement
		grace.Set("t", "1")
	}
	if _, err := stop(w.term, e, id, grace); err != nil {
		return err
	}
	if err := e.Refresh(w.term, id); err != nil {
		return err
	}
	c := e.Container(id)
	switch {
	case c == nil || c.Superseded():
		return nil
	case w.isBlank(c, leftover):
		return remove(w.term, e, id)
	}
	update := engine.Call{Method: http.MethodPost, Path: "/containers/" + id + "/update"}
	if _, err := e.Fetch(w.term, update.WithJSON(`{"RestartPolicy":{"Name":"no"}}`)); err != nil {
		return err
	}
	name := engine.SupersededName(c.Name, id)
	if _, err := e.Fetch(w.term, engine.Call{Method: http.MethodPost, Path: "/containers/" + id + "/rename", Query: url.Values{"name": {name}}}); err != nil {
		return err
	}
	w.Log.Infof("The original of container %s is kept on node %s, stopped and renamed to %s", leftover.Name, e.Name(), name)
	return e.Refresh(w.term, id)
}

// isBlank reports whether a leftover is sure to hold nothing. One that has never run may still
// have been given files by docker cp, unless it was made for a move that was undone.
func (w *Rescheduler) isBlank(c *engine.Container, leftover store.Leftover) bool {
	if !c.Inspected() || !c.State.StartedAt.IsZero() {
		return false
	}
	if task, covered := w.Store.Task(leftover.SwarmID); covered && c.Labels[label.Replaces] == task.ContainerID {
		return true
	}
	changes, err := c.Engine.FetchJSON(w.term, engine.Call{Path: "/containers/" + c.ID + "/changes"})
	return err == nil && len(changes.Array()) == 0 && !slices.ContainsFunc(c.Volumes, engine.IsID)
}
