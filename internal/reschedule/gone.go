package reschedule

import (
	"fmt"
	"net/http"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// installationOf names the data that an engine runs on. Its ID alone is not enough: before
// Engine 23 that outlasts the data folder, which the host network does not, and a change of the
// storage driver hides all containers.
func installationOf(e *engine.Engine) string {
	status, hostNetwork := e.Status(), ""
	for _, network := range e.Resources(engine.Network) {
		if network.Name == "host" {
			hostNetwork = network.LocalID
		}
	}
	return fmt.Sprintf("%s/%s/%.12s", status.EngineID, status.OwnLabels["storagedriver"], hostNetwork)
}

// EngineReplaced reports whether e, the engine of a ward's node, is not the one that was last
// known to have the ward's container. It takes no lock.
func EngineReplaced(ward store.Ward, e *engine.Engine) bool {
	return ward.Installation != "" && ward.Installation != installationOf(e)
}

// nextWhenGone is for a ward whose node is well, and lacks its container or has put it away.
func (w *Warden) nextWhenGone(ward store.Ward, e *engine.Engine, c *engine.Container) step {
	if ward.Doubted || c != nil {
		if reason := w.searchHeld(); reason != "" {
			return step{held: reason}
		}
	}
	switch replaced := EngineReplaced(ward, e); {
	case c != nil: // it was superseded, and its successor has been removed
		return step{do: func() error { return w.drop(ward) }}
	case replaced && ward.Anchor != "":
		return step{held: fmt.Sprintf("it was lost when the engine of node %s was replaced, and %s; `docker rm %s` frees its name", e.Name(), ward.Anchor, ward.Name)}
	case replaced:
		if reason := w.awaitedNeed(ward); reason != "" {
			return step{held: reason}
		}
		return step{do: w.ifGone(ward, e, func() error { return w.rescue(ward) }), exclusive: true}
	case ward.Starting && !ward.Doubted:
		return step{do: w.ifGone(ward, e, func() error { return w.remake(ward, e) }), exclusive: true}
	}
	return step{do: w.ifGone(ward, e, func() error { return w.dropUnlessReplaced(ward, e) })}
}

// searchHeld says why it cannot be told yet whether a ward has a successor that the store lacks.
func (w *Warden) searchHeld() string {
	if unread := w.Engines.Unread(w.Store); len(unread) > 0 {
		return fmt.Sprintf("it may have moved since the backup, and node %s has not been read yet: bring that back, or remove it", unread[0].Name())
	}
	return ""
}

// ifGone returns work that calls do once the engine has said that it lacks a ward's container.
func (w *Warden) ifGone(ward store.Ward, e *engine.Engine, do func() error) func() error {
	return func() error {
		if gone, err := w.isGone(ward, e); !gone {
			return err
		}
		return do()
	}
}

// isGone asks the engine about a container, and corrects the view.
func (w *Warden) isGone(ward store.Ward, e *engine.Engine) (bool, error) {
	_, err := e.Fetch(w.term, engine.Call{Method: http.MethodGet, Path: "/containers/" + ward.ContainerID + "/json"})
	switch {
	case err == nil:
		return false, e.Refresh(w.term, ward.ContainerID)
	case errdefs.IsNotFound(err):
		e.Forget(ward.ContainerID)
		return true, nil
	}
	return false, err
}

// dropUnlessReplaced forgets a ward that was removed directly on its engine. The engine that
// has just denied it may be newer than the view's idea of that engine.
func (w *Warden) dropUnlessReplaced(ward store.Ward, e *engine.Engine) error {
	if err := e.RefreshInfo(w.term); err != nil {
		return err
	}
	if err := e.RefreshResources(w.term, engine.Network); err != nil || EngineReplaced(ward, e) {
		return err
	}
	return w.drop(ward)
}

// confirmPresent records that the node's present engine has a ward's container. A record from
// a backup also takes the changes that users have made since.
func (w *Warden) confirmPresent(ward store.Ward, c *engine.Container) error {
	installation := installationOf(c.Engine)
	inspected, err := c.Engine.FetchJSON(w.term, engine.Call{Path: "/containers/" + c.ID + "/json"})
	if err != nil {
		return err
	}
	return w.update(ward, func(ward *store.Ward) {
		if ward.Doubted {
			ward.Request = w.Cluster.Revised(ward.Request, c, inspected)
		}
		ward.Installation, ward.Doubted = installation, false
	})
}

// remake replaces a replacement that has gone before its first start, as it does when a
// prune meets a move. Its user asked for a running container, and never removed that.
func (w *Warden) remake(ward store.Ward, e *engine.Engine) error {
	again, err := w.Cluster.Recreate(w.term, ward, e)
	if err != nil {
		return err
	}
	return w.update(ward, func(ward *store.Ward) { *ward = w.embodied(*ward, again) })
}
