package reschedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// base has the dependencies that the parts of a rescheduler have in common. It has no state of its own. Its methods
// answer questions about tasks and their nodes from what this manager has in memory, and do no I/O.
type base struct {
	cluster Cluster
	store   *store.Store
	engines *view.Roster
	runs    *RunTracker
	homes   map[engine.Kind]*homes.Register
	log     logrus.FieldLogger
}

// healthy returns a node's engine if that is healthy, and otherwise nil.
func (b *base) healthy(nodeID string) *view.Engine {
	if e := b.engines.ByID(nodeID); e != nil && e.Healthy() {
		return e
	}
	return nil
}

func (b *base) nodeName(nodeID string) string {
	if node, known := b.store.Nodes.Get(nodeID); known {
		return node.Name
	}
	return nodeID
}

// containerOf returns a task's container as it was last seen, or nil. Its node need not be healthy.
func (b *base) containerOf(task store.Task) *view.Container {
	if e := b.engines.ByID(task.NodeID); e != nil {
		return e.Mirror.Container(task.ContainerID)
	}
	return nil
}

// predecessors returns the originals of a task's planned moves. They must have stopped before the task starts.
func (b *base) predecessors(task store.Task) []store.Replaced {
	return slices.DeleteFunc(b.store.Tasks.Replaced(), func(replaced store.Replaced) bool {
		return replaced.SwarmID != task.SwarmID || !replaced.Planned
	})
}

// hasEnded reports whether this manager has seen the end of a task that is recorded as running.
func (b *base) hasEnded(task store.Task) bool {
	return isDone(task, b.runs.LastRun(task.NodeID, task.ContainerID), b.store.Tasks.KeepsHistory())
}

// dependentsOf returns the containers that link to c or share its namespaces, and those whose tasks need it in any
// other way.
func (b *base) dependentsOf(c *view.Container) []*view.Container {
	own, _ := b.store.Tasks.ByContainer(c.ID)
	return slices.DeleteFunc(c.Engine.Mirror.Containers(), func(other *view.Container) bool {
		if task, _ := b.store.Tasks.ByContainer(other.ID); slices.Contains(task.Needs, own.SwarmID) {
			return false
		}
		links := slices.ContainsFunc(c.LinkNames, func(name string) bool { return strings.HasPrefix(name, other.Name+"/") })
		return other.Superseded() || !slices.Contains(other.Shares, c.ID) && !links
	})
}

// observed returns a task updated with the few things that an engine is trusted to report: the container's node and
// name, what pins it there, which host paths it reads, and that it has been started.
func (b *base) observed(task store.Task, c *view.Container) store.Task {
	task.NodeID, task.Name = c.Engine.ID, c.Name
	task.PinReason, task.Paths = b.pinReason(c), boundPaths(c, false)
	if c.State.Running() && !task.Running {
		task.Running, task.Since = true, c.State.StartedAt
	}
	return task
}

// isOutdated reports whether observed would change a task.
func (b *base) isOutdated(task store.Task, c *view.Container) bool {
	now := b.observed(task, c)
	return now.NodeID != task.NodeID || now.Name != task.Name || now.Running != task.Running ||
		now.PinReason != task.PinReason || !slices.Equal(now.Paths, task.Paths)
}

// withContainer returns a task whose container is c from now on.
func (b *base) withContainer(task store.Task, c *view.Container) store.Task {
	task.Since = time.Time{}
	if c.State.Ended() && !c.HasStarted() { // The run that it shows was its original's.
		task.Since = endOf(c)
	}
	return b.observed(WithContainer(task, c), c)
}

// WithContainer returns a task whose container has moved, and is c from now on.
func WithContainer(task store.Task, c *view.Container) store.Task {
	task.ContainerID, task.Alias, task.NodeID = c.ID, c.Alias, c.Engine.ID
	task.Installation, task.Unguarded = installationOf(c.Engine), false
	return task
}

// pinReason says why a container cannot leave its node, or returns "" if it can.
func (b *base) pinReason(c *view.Container) string {
	for _, name := range slices.Sorted(slices.Values(c.Networks)) {
		if b.isLocal(engine.Network, name, c.Engine) {
			return fmt.Sprintf("it is on network %s, which does not reach beyond its node", name)
		}
	}
	if c.Labels[label.Volumes] == label.Disposable {
		return ""
	}
	const wayOut = " (the label " + label.Volumes + "=" + label.Disposable + " lets it start without)"
	for _, name := range slices.Sorted(slices.Values(c.Volumes)) {
		if homes.IsCache(homes.On(b.homes[engine.Volume].Copies(name), c.Engine)) {
			continue
		}
		if engine.IsID(name) {
			return "it has data in an anonymous volume on its node" + wayOut
		}
		if b.isLocal(engine.Volume, name, c.Engine) {
			return fmt.Sprintf("it has data in volume %s on its node", name) + wayOut
		}
	}
	if paths := boundPaths(c, true); len(paths) > 0 {
		return fmt.Sprintf("it can write to %s on its node", paths[0]) + wayOut
	}
	return ""
}

// isLocal reports whether a volume or network on e is that node's own. It is, unless it is known to be shared.
func (b *base) isLocal(kind engine.Kind, name string, e *view.Engine) bool {
	copies := b.homes[kind].Copies(name)
	resource := homes.On(copies, e)
	if resource == nil && kind == engine.Network && len(copies) > 0 {
		resource = copies[0] // A node lists an overlay network only while a container there uses it.
	}
	return resource == nil || resource.Local
}

// boundPaths returns, sorted, either the writable or the read-only host paths that a container mounts.
func boundPaths(c *view.Container, writable bool) (paths []string) {
	if len(c.Binds) == 0 {
		return nil
	}
	for _, mount := range c.Listed("Mounts").Array() {
		source := mount.Get("Source").Str
		if mount.Get("Type").Str == "bind" && mount.Get("RW").Bool() == writable && !c.HasSocketFor(source) {
			paths = append(paths, source)
		}
	}
	slices.Sort(paths)
	return paths
}

// installationOf identifies the data that an engine runs on. The engine's ID is not enough, for two reasons. Before
// Engine 23 the ID survives the loss of the data folder, whereas the ID of the host network does not. And a change of
// the storage driver hides all containers.
func installationOf(e *view.Engine) string {
	status, hostNetwork := e.Status(), ""
	for _, network := range e.Mirror.Resources(engine.Network) {
		if network.Name == "host" {
			hostNetwork = network.LocalID
		}
	}
	return fmt.Sprintf("%s/%s/%.12s", status.EngineID, status.OwnLabels["storagedriver"], hostNetwork)
}

// EngineReplaced reports whether e, the engine of a task's node, is not the one that was last known to have the task's
// container. It takes no lock.
func EngineReplaced(task store.Task, e *view.Engine) bool {
	return isOtherInstallation(task, installationOf(e))
}

func isOtherInstallation(task store.Task, installation string) bool {
	return task.Installation != "" && task.Installation != installation
}
