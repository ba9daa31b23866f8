package reschedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// clusterView answers questions about tasks and their nodes from what this manager has in memory.
// It has no state of its own, and does no I/O.
type clusterView struct {
	store   *store.Store
	engines *view.Roster
	homes   map[engine.Kind]*homes.Register
}

// healthy returns a node's engine if that is healthy, and otherwise nil.
func (v clusterView) healthy(nodeID string) *view.Engine {
	if e := v.engines.ByID(nodeID); e != nil && e.Healthy() {
		return e
	}
	return nil
}

func (v clusterView) nodeName(nodeID string) string {
	if node, known := v.store.Nodes.Get(nodeID); known {
		return node.Name
	}
	return nodeID
}

// containerOf returns a task's container as it was last seen, or nil. Its node need not be healthy.
func (v clusterView) containerOf(task store.Task) *view.Container {
	if e := v.engines.ByID(task.NodeID); e != nil {
		return e.Mirror.Container(task.ContainerID)
	}
	return nil
}

// predecessors returns the originals of a task's planned moves. They must have stopped before the task starts.
func (v clusterView) predecessors(task store.Task) []store.Replaced {
	return slices.DeleteFunc(v.store.Tasks.Replaced(), func(replaced store.Replaced) bool {
		return replaced.SwarmID != task.SwarmID || !replaced.Planned
	})
}

// dependentsOf returns the containers that link to c or share its network, and those whose tasks need it in any other
// way.
func (v clusterView) dependentsOf(c *view.Container) []*view.Container {
	own, _ := v.store.Tasks.ByContainer(c.ID)
	return slices.DeleteFunc(c.Engine.Mirror.Containers(), func(other *view.Container) bool {
		if task, _ := v.store.Tasks.ByContainer(other.ID); slices.Contains(task.Needs, own.SwarmID) {
			return false
		}
		shared, _ := strings.CutPrefix(other.Listed("HostConfig.NetworkMode").Str, "container:")
		links := slices.ContainsFunc(c.LinkNames, func(name string) bool { return strings.HasPrefix(name, other.Name+"/") })
		return other.Superseded() || shared != c.ID && shared != c.Name && !links
	})
}

// observed returns a task updated with the few things that an engine is trusted to report: the container's node and
// name, what pins it there, which host paths it reads, and that it has been started.
func (v clusterView) observed(task store.Task, c *view.Container) store.Task {
	task.NodeID, task.Name = c.Engine.ID, c.Name
	task.PinReason, task.Paths = v.pinReason(c), boundPaths(c, false)
	if c.State.Running() && !task.Running {
		task.Running, task.Since = true, c.State.StartedAt
	}
	return task
}

// isOutdated reports whether observed would change a task.
func (v clusterView) isOutdated(task store.Task, c *view.Container) bool {
	now := v.observed(task, c)
	return now.NodeID != task.NodeID || now.Name != task.Name || now.Running != task.Running ||
		now.PinReason != task.PinReason || !slices.Equal(now.Paths, task.Paths)
}

// withContainer returns a task whose container is c from now on.
func (v clusterView) withContainer(task store.Task, c *view.Container) store.Task {
	task.ContainerID, task.Installation, task.Since, task.Unguarded = c.ID, installationOf(c.Engine), time.Time{}, false
	return v.observed(task, c)
}

// pinReason says why a container cannot leave its node, or returns "" if it can.
func (v clusterView) pinReason(c *view.Container) string {
	for _, name := range slices.Sorted(slices.Values(c.Networks)) {
		if v.isLocal(engine.Network, name, c.Engine) {
			return fmt.Sprintf("it is on network %s, which does not reach beyond its node", name)
		}
	}
	if c.Labels[label.Volumes] == label.Disposable {
		return ""
	}
	const wayOut = " (the label " + label.Volumes + "=" + label.Disposable + " lets it start without)"
	for _, name := range slices.Sorted(slices.Values(c.Volumes)) {
		if engine.IsID(name) {
			return "it has data in an anonymous volume on its node" + wayOut
		}
		if v.isLocal(engine.Volume, name, c.Engine) {
			return fmt.Sprintf("it has data in volume %s on its node", name) + wayOut
		}
	}
	if paths := boundPaths(c, true); len(paths) > 0 {
		return fmt.Sprintf("it can write to %s on its node", paths[0]) + wayOut
	}
	return ""
}

// isLocal reports whether a volume or network on e is that node's own. It is, unless it is known to be shared.
func (v clusterView) isLocal(kind engine.Kind, name string, e *view.Engine) bool {
	copies := v.homes[kind].Copies(name)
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
		if mount.Get("Type").Str == "bind" && mount.Get("RW").Bool() == writable {
			paths = append(paths, mount.Get("Source").Str)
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
