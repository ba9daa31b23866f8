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

// hasRun reports whether a ward's container has had the start that its record asks for. A primary
// may have been lost between that start and the record of it.
func (w *Warden) hasRun(ward store.Ward, started time.Time) bool {
	return !ward.Starting || w.Store.KeepsWardHistory() && started.After(ward.Since)
}

// isDone reports whether a ward that is on record as running has finished, or was stopped.
func (w *Warden) isDone(ward store.Ward, seen Sighting) bool {
	return ward.Running && seen.Final && seen.Ended.After(ward.Since) && w.hasRun(ward, seen.Started)
}

// wasStarted reports whether a ward that is on record as stopped has been started since, and was
// last seen running. A start needs no quorum, so there may have been no primary to record it.
func (w *Warden) wasStarted(ward store.Ward, seen Sighting) bool {
	return !ward.Running && w.Store.KeepsWardHistory() && seen.Started.After(ward.Since) && seen.Ended.IsZero()
}

// markStopped edits a record to say that the present run is over, and that no other is due.
func (w *Warden) markStopped(ward *store.Ward) {
	if ward.Running {
		// Another manager may date the same start a little later, and an engine's clock may be ahead.
		ward.Since = later(time.Now(), w.Witness.Sight(ward.NodeID, ward.ContainerID).Started)
	}
	ward.Running, ward.Starting = false, false
}

// recordEnd notes that a ward is not to run again unless a user starts it.
func (w *Warden) recordEnd(ward store.Ward) error {
	err := w.update(ward, w.markStopped)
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
	if err := checkStaysUp(w.term, e); err != nil {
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

// askAround asks every manager that is up about a ward's container, and records any news. If it
// returns neither news nor an error, the record is as good as the managers can make it.
func (w *Warden) askAround(ward store.Ward) (seen Sighting, news bool, err error) {
	others, down, err := w.Cluster.OtherSightings(w.term, ward)
	seen = merge(append(others, w.Witness.Sight(ward.NodeID, ward.ContainerID))...)
	switch {
	case err != nil:
		return seen, false, err
	case seen.Removed && !ward.Starting:
		return seen, true, w.drop(ward)
	case w.isDone(ward, seen):
		return seen, true, w.recordEnd(ward)
	case w.wasStarted(ward, seen):
		return seen, true, w.update(ward, func(ward *store.Ward) { ward.Running, ward.Since = true, seen.Started })
	case !seen.Watched && len(down) > 0 && !w.Store.Removed(ward.NodeID) && !restarts(ward, 0):
		// A manager that is down can be passed over if another has watched the node to the last,
		// or if the container is a service that never finishes.
		err = fmt.Errorf("node %s was gone before any running manager started, so only manager %s, which is down, may know whether it has ended: "+
			"bring either back, or remove either with docker node rm", w.nodeName(ward.NodeID), strings.Join(down, " or "))
	}
	return seen, false, err
}

// keepAsking collects what the other managers hear from nodes that this one cannot reach. It
// may be long until such a node is given up, and the manager that knows may fail meanwhile.
func (w *Warden) keepAsking() {
	for w.sleep(roundInterval) {
		away := slices.DeleteFunc(w.Store.Wards(), func(ward store.Ward) bool {
			return !ward.Running || ward.Anchor != "" || w.healthy(ward.NodeID) != nil || w.vigil.Verdict(ward.NodeID).Lost
		})
		_ = fanout.Each(away, concurrentQuestions, func(ward store.Ward) error { // what fails is asked again
			_, _, err := w.askAround(ward)
			return err
		})
	}
}
