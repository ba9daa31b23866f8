package reschedule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// forerunners returns the containers that must have stopped before a ward starts.
func (w *Warden) forerunners(ward store.Ward) []store.Leftover {
	return slices.DeleteFunc(w.Store.Leftovers(), func(l store.Leftover) bool { return l.SwarmID != ward.SwarmID || !l.Planned })
}

// startHeld says why a ward cannot start yet: its forerunner's node failed during the move.
func (w *Warden) startHeld(ward store.Ward) string {
	for _, l := range w.forerunners(ward) {
		if w.healthy(l.NodeID) != nil {
			continue
		}
		seen := w.Witness.Sight(l.NodeID, l.ContainerID)
		if !w.vigil.Verdict(l.NodeID).Lost || ward.Fenced && !w.leases.Expired(l.NodeID) || w.checkStopped(ward, l.NodeID, seen) != nil {
			return fmt.Sprintf("it may still be running on node %s", w.nodeName(l.NodeID))
		}
	}
	return ""
}

// start stops a ward's forerunners, and starts it unless its original turns out to have finished.
func (w *Warden) start(ward store.Ward) error {
	for _, l := range w.forerunners(ward) {
		e := w.healthy(l.NodeID)
		if e == nil {
			continue
		}
		if signalled, err := w.stopOriginal(e, l.ContainerID); err != nil {
			return err
		} else if !signalled && w.hasFinished(ward, e.Container(l.ContainerID)) {
			return w.recordEnd(ward)
		}
	}
	return w.launch(ward)
}

// launch starts a ward whose forerunners have been stopped.
func (w *Warden) launch(ward store.Ward) error {
	e := w.healthy(ward.NodeID)
	if e == nil || e.Container(ward.ContainerID) == nil || w.startHeld(ward) != "" {
		return fault.Unavailable("a node changed while it was being started")
	}
	if err := w.startOn(e, ward); engine.Refused(err) || errdefs.IsConflict(err) {
		err = fmt.Errorf("it does not start on node %s: %w", e.Name(), err)
		if len(w.forerunners(ward)) > 0 {
			return w.retreat(ward, e, err)
		}
		w.passOn(ward, e)
		return err
	} else if err != nil {
		return err
	}
	return w.recordStart(ward)
}

func (w *Warden) recordStart(ward store.Ward) error {
	w.refusedStart.Delete(ward.SwarmID)
	return w.update(ward, func(ward *store.Ward) { ward.Starting = false })
}

func (w *Warden) startOn(e *engine.Engine, ward store.Ward) error {
	if err := w.leaseForStart(w.term, ward); err != nil {
		return err
	}
	c := e.Container(ward.ContainerID)
	if c == nil {
		return fault.Unavailable("it was removed while it was being started")
	}
	release, err := w.Cluster.HoldForStart(c)
	if err != nil {
		return err
	}
	defer release()
	if err := w.Store.Verify(w.term, w.term); err != nil {
		return err
	}
	if err := w.Cluster.Start(w.term, c); err != nil {
		return err
	}
	return e.Refresh(w.term, ward.ContainerID)
}

// retreat goes back to the original of a planned move whose replacement will not start.
func (w *Warden) retreat(ward store.Ward, e *engine.Engine, cause error) error {
	replacement := e.Container(ward.ContainerID)
	for _, original := range w.forerunners(ward) {
		home := w.healthy(original.NodeID)
		if replacement == nil || original.ContainerID != replacement.Labels[label.Replaces] || home == nil {
			continue
		}
		back := ward
		back.ContainerID, back.NodeID, back.Installation = original.ContainerID, original.NodeID, installationOf(home)
		if stopped := home.Container(original.ContainerID); stopped != nil {
			back.Since = endOf(stopped)
		}
		_, err := w.change(ward, func(store.Ward) *store.WardChange {
			return &store.WardChange{Put: &back, DropLeftover: original.ContainerID, PutLeftover: leftoverOf(ward, planned)}
		})
		if err == nil {
			err = w.start(back)
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("%w, as %w", errDisruptive, cause)
	}
	return cause
}

// passOn moves a replacement that e will not start, as for a port or a device that the
// scheduler cannot see. Each node is tried once, and the last keeps it and keeps trying.
func (w *Warden) passOn(ward store.Ward, e *engine.Engine) {
	if c := e.Container(ward.ContainerID); c == nil || !c.Inspected() || !c.State.StartedAt.IsZero() || ward.Anchor != "" {
		return
	}
	stored, _ := w.refusedStart.Load(ward.SwarmID)
	refused, _ := stored.([]string)
	next, err := w.Cluster.Recreate(w.term, ward, nil, refused...)
	if err != nil {
		return
	}
	w.refusedStart.Store(ward.SwarmID, append(refused, e.ID))
	_, _ = w.succeed(ward, next, forced) // or else the next round removes it
}

// stop lets a container take as long as it was told it may, unless the query says otherwise.
func stop(ctx context.Context, e *engine.Engine, id string, query url.Values) (wasRunning bool, err error) {
	response, err := e.Open(ctx, engine.Call{Method: http.MethodPost, Path: "/containers/" + id + "/stop", Query: query})
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("stop container %.12s: %w", id, err)
	}
	_ = response.Body.Close()
	return response.StatusCode != http.StatusNotModified, e.Refresh(ctx, id)
}
