package reschedule

import (
	"context"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// endPatience is how long an engine must outlive a container whose end is not known to be
// final. A host that goes down kills its containers too, and those should move.
const endPatience = 3 * time.Second

// hasRun reports whether a ward's container has had the start that its record asks for. A primary
// may have been lost between that start and the record of it.
func (w *Warden) hasRun(ward store.Ward, started time.Time) bool {
	return !ward.Starting || w.Store.KeepsWardHistory() && started.After(ward.Since)
}

// isDone reports whether a ward that is on record as running has finished, or was stopped.
func (w *Warden) isDone(ward store.Ward, seen Sighting) bool {
	return ward.Running && seen.Final && seen.Ended.After(ward.Since) && w.hasRun(ward, seen.Started)
}

// recordEnd notes that a ward is not to run again unless a user starts it.
func (w *Warden) recordEnd(ward store.Ward) error {
	err := w.update(ward, func(ward *store.Ward) { ward.Running, ward.Starting = false, false })
	if err == nil {
		w.Log.Infof("Container %s has ended, so a replacement would not be started", ward.Name)
	}
	return err
}

// confirmEnded settles an end whose cause is unknown. If it was the fence that stopped the
// container, its user left it running, and it is started again.
func (w *Warden) confirmEnded(ward store.Ward, e *engine.Engine) error {
	if err := e.Refresh(w.term, ward.ContainerID); err != nil {
		return err
	}
	if err := w.checkStaysUp(e); err != nil {
		return err
	}
	if ward.Fenced {
		if err := w.leases.Renew(w.term, e.ID); err != nil {
			return err
		}
	}
	switch c := e.Container(ward.ContainerID); {
	case c == nil || c.State.Running():
		return nil
	case ward.Fenced && w.leases.Stopped(e.ID, c.ID):
		return w.update(ward, func(ward *store.Ward) { ward.Starting, ward.Since = true, endOf(c) })
	}
	return w.recordEnd(ward)
}

// checkStaysUp fails for an engine that is shutting down, since that takes no new connection.
func (w *Warden) checkStaysUp(e *engine.Engine) error {
	ctx, cancel := context.WithTimeout(w.term, endPatience)
	defer cancel()
	answer, err := e.Hijack(ctx, engine.Call{Path: "/_ping"})
	if err == nil {
		answer.Close()
	}
	return err
}

// askAround returns what the managers know, all together, of a ward's container.
func (w *Warden) askAround(ward store.Ward) (Sighting, error) {
	others, err := w.Cluster.OtherSightings(w.term, ward)
	return merge(append(others, w.Witness.Sight(ward))...), err
}
