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

// EngineReplaced reports whether e, the engine of a task's node, is not the one that was last
// known to have the task's container. It takes no lock.
func EngineReplaced(task store.Task, e *engine.Engine) bool {
	return task.Installation != "" && task.Installation != installationOf(e)
}

// nextWhenGone is for a task whose node is well, and lacks its container or has put it away.
func (w *Rescheduler) nextWhenGone(task store.Task, e *engine.Engine, c *engine.Container) step {
	if task.Doubted || c != nil {
		if reason := w.searchHeld(); reason != "" {
			return step{held: reason}
		}
	}
	switch replaced := EngineReplaced(task, e); {
	case c != nil: // it was superseded, and its successor has been removed
		return step{do: func() error { return w.drop(task) }}
	case replaced && task.Anchor != "":
		return step{held: fmt.Sprintf("it was lost when the engine of node %s was replaced, and %s; `docker rm %s` frees its name", e.Name(), task.Anchor, task.Name)}
	case replaced:
		if reason := w.awaitedNeed(task); reason != "" {
			return step{held: reason}
		}
		return step{do: w.ifGone(task, e, func() error { return w.rescue(task) }), exclusive: true}
	case task.Starting && !task.Doubted:
		return step{do: w.ifGone(task, e, func() error { return w.remake(task, e) }), exclusive: true}
	}
	return step{do: w.ifGone(task, e, func() error { return w.dropUnlessReplaced(task, e) })}
}

// searchHeld says why it cannot be told yet whether a task has a successor that the store lacks.
func (w *Rescheduler) searchHeld() string {
	if unread := w.Engines.Unread(w.Store); len(unread) > 0 {
		return fmt.Sprintf("it may have moved since the backup, and node %s has not been read yet: bring that back, or remove it", unread[0].Name())
	}
	return ""
}

// ifGone returns work that calls do once the engine has said that it lacks a task's container.
func (w *Rescheduler) ifGone(task store.Task, e *engine.Engine, do func() error) func() error {
	return func() error {
		if gone, err := w.isGone(task, e); !gone {
			return err
		}
		return do()
	}
}

// isGone asks the engine about a container, and corrects the view.
func (w *Rescheduler) isGone(task store.Task, e *engine.Engine) (bool, error) {
	_, err := e.Fetch(w.term, engine.Call{Method: http.MethodGet, Path: "/containers/" + task.ContainerID + "/json"})
	switch {
	case err == nil:
		return false, e.Refresh(w.term, task.ContainerID)
	case errdefs.IsNotFound(err):
		e.Forget(task.ContainerID)
		return true, nil
	}
	return false, err
}

// dropUnlessReplaced forgets a task that was removed directly on its engine. The engine that
// has just denied it may be newer than the view's idea of that engine.
func (w *Rescheduler) dropUnlessReplaced(task store.Task, e *engine.Engine) error {
	if err := e.RefreshInfo(w.term); err != nil {
		return err
	}
	if err := e.RefreshResources(w.term, engine.Network); err != nil || EngineReplaced(task, e) {
		return err
	}
	return w.drop(task)
}

// confirmPresent records that the node's present engine has a task's container. A record from
// a backup also takes the changes that users have made since.
func (w *Rescheduler) confirmPresent(task store.Task, c *engine.Container) error {
	installation := installationOf(c.Engine)
	inspected, err := c.Engine.FetchJSON(w.term, engine.Call{Path: "/containers/" + c.ID + "/json"})
	if err != nil {
		return err
	}
	return w.update(task, func(task *store.Task) {
		if task.Doubted {
			task.Request = w.Cluster.Revised(task.Request, c, inspected)
		}
		task.Installation, task.Doubted = installation, false
	})
}

// remake replaces a replacement that has gone before its first start, as it does when a
// prune meets a move. Its user asked for a running container, and never removed that.
func (w *Rescheduler) remake(task store.Task, e *engine.Engine) error {
	again, err := w.Cluster.Recreate(w.term, task, e)
	if err != nil {
		return err
	}
	return w.update(task, func(task *store.Task) { *task = w.embodied(*task, again) })
}
