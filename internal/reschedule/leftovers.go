package reschedule

import (
	"net/http"
	"net/url"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// nextForLeftover returns what to do about a container that has been replaced.
func (w *Warden) nextForLeftover(leftover store.Leftover) step {
	e := w.holderOf(leftover)
	// It may be needed yet, if its replacement will not start.
	if ward, _ := w.Store.Ward(leftover.SwarmID); e == nil || leftover.Planned && ward.Starting {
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
		return w.Store.ChangeWards(w.term, store.WardChange{DropLeftover: leftover.ContainerID})
	}}
}

// holderOf returns the healthy node that has a leftover, or nil. It is not the one on record
// if that has come back under a new key.
func (w *Warden) holderOf(leftover store.Leftover) *engine.Engine {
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

// putAway removes the leftover of a planned move. Any other has run unwatched, and is kept
// for its logs and files: stopped, under another name, and with no restart policy.
func (w *Warden) putAway(leftover store.Leftover, e *engine.Engine) error {
	id := leftover.ContainerID
	if leftover.Planned {
		if err := stop(w.term, e, id, nil); err != nil {
			return err
		}
		return remove(w.term, e, id)
	}
	if err := stop(w.term, e, id, url.Values{"t": {"1"}}); err != nil {
		return err
	}
	if err := e.Refresh(w.term, id); err != nil {
		return err
	}
	c := e.Container(id)
	switch {
	case c == nil || c.Superseded():
		return nil
	case c.State.StartedAt.IsZero() && c.Inspected(): // it has nothing to keep, and would hold its room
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
	w.Log.Infof("Node %s is back, and its copy of container %s is stopped and renamed to %s", e.Name(), leftover.Name, name)
	return e.Refresh(w.term, id)
}
