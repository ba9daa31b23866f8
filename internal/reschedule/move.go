package reschedule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// moveKind says whether the node that is left is well.
type moveKind bool

const (
	planned moveKind = true
	forced  moveKind = false
)

// Move takes a container from a node that is well to target, and returns the replacement
// once that runs. A move that has begun is finished, whether or not ctx lasts.
func (w *Warden) Move(ctx context.Context, swarmID string, target *engine.Engine) (replacement *engine.Container, err error) {
	err = w.jobs.run(ctx, swarmID, func() error {
		ward, _ := w.Store.Ward(swarmID)
		if !w.Movable(ward) {
			return fault.Conflict("it has changed since the plan was made")
		}
		return w.move(ward, planned, target)
	})
	if ward, _ := w.Store.Ward(swarmID); err == nil {
		replacement = target.Container(ward.ContainerID)
	}
	return replacement, err
}

// Movable reports whether a ward can be moved by itself, from a node that is well.
func (w *Warden) Movable(ward store.Ward) bool {
	e := w.healthy(ward.NodeID)
	if e == nil || ward.Anchor != "" || ward.Starting || len(ward.Needs) > 0 {
		return false
	}
	c := e.Container(ward.ContainerID)
	return c != nil && c.State.Running() == ward.Running && len(w.dependentsOf(c)) == 0
}

// rescue replaces a ward that was lost with its node or its engine. Another manager may have
// heard what this one has not, so all are asked what became of the container.
func (w *Warden) rescue(ward store.Ward) error {
	seen, news, err := w.askAround(ward)
	if news || err != nil { // the next round goes by the new record
		return err
	}
	if e := w.healthy(ward.NodeID); e == nil || !EngineReplaced(ward, e) {
		if err := w.checkStopped(ward, ward.NodeID, seen); err != nil {
			return err
		}
		restore, err := w.revokeLease(ward)
		if err != nil {
			return err
		}
		defer restore()
	}
	return w.move(ward, forced, nil)
}

func (w *Warden) move(ward store.Ward, kind moveKind, target *engine.Engine) error {
	replacement, err := w.Cluster.Recreate(w.term, ward, target)
	if err != nil {
		w.Metrics.Rescheduled(err)
		w.logFailure(ward, err)
		return err
	}
	// A node that is back keeps its container, and the next round removes the replacement.
	e := w.healthy(ward.NodeID)
	if isThere := e != nil && e.Container(ward.ContainerID) != nil; isThere != (kind == planned) {
		return nil
	}
	moved, err := w.succeed(ward, replacement, kind)
	if err != nil || !moved.Starting {
		return err
	}
	if kind == forced {
		return w.start(moved)
	}
	switch signalled, err := w.stopOriginal(e, ward.ContainerID); {
	case err != nil:
		return err
	case !signalled && !wasCutShort(moved, e.Container(ward.ContainerID)):
		return w.recordEnd(moved)
	}
	return w.launch(moved)
}

// succeed makes the replacement the ward, and returns that.
func (w *Warden) succeed(ward store.Ward, replacement *engine.Container, kind moveKind) (moved store.Ward, err error) {
	written, err := w.change(ward, func(was store.Ward) *store.WardChange {
		// It may have been stopped since the backup, or have ended while its replacement was being made.
		was.Running = was.Running && !was.Doubted && !w.isDone(was, w.Witness.Sight(was.NodeID, was.ContainerID))
		moved = w.embodied(was, replacement)
		moved.Starting = was.Running && replacement.State.StartedAt.IsZero()
		return &store.WardChange{Put: &moved, PutLeftover: leftoverOf(was, kind)}
	})
	if written {
		w.Metrics.Rescheduled(nil)
		w.Log.WithField("name", ward.Name).Infof("Rescheduled container %s from %s to %s as %s",
			ward.ContainerID, w.nodeName(ward.NodeID), replacement.Engine.Name(), replacement.ID)
	}
	return moved, err
}

// logFailure logs each new reason once. The last one is always in `shoal status`.
func (w *Warden) logFailure(ward store.Ward, err error) {
	if w.term.Err() == nil && w.jobs.trouble(ward.SwarmID) != err.Error() {
		w.Log.WithError(err).Warnf("Failed to reschedule container %s, and will keep trying", ward.Name)
	}
}

// remove leaves the container's volumes, which nobody has asked to delete.
func remove(ctx context.Context, e *engine.Engine, id string) error {
	_, err := e.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"force": {"1"}}})
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %.12s: %w", id, err)
	}
	e.Forget(id)
	return nil
}
