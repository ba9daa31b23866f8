package reschedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// observed returns task with what the engine may say of it: where it is, what it is called,
// what holds it there, and that it runs.
func (w *Rescheduler) observed(task store.Task, c *engine.Container) store.Task {
	task.NodeID, task.Name = c.Engine.ID, c.Name
	task.Anchor, task.Paths = w.anchorOf(c), readOnlyPaths(c)
	if c.State.Running() && !task.Running {
		task.Running, task.Since = true, c.State.StartedAt
	}
	return task
}

// embodied returns the record of a task that c is to be from now on.
func (w *Rescheduler) embodied(task store.Task, c *engine.Container) store.Task {
	task.ContainerID, task.Installation, task.Since, task.Unguarded = c.ID, installationOf(c.Engine), time.Time{}, false
	return w.observed(task, c)
}

func same(a, b store.Task) bool {
	return a.NodeID == b.NodeID && a.Name == b.Name && a.Anchor == b.Anchor && slices.Equal(a.Paths, b.Paths) && a.Running == b.Running
}

// anchorOf says why a container cannot leave its node. What is not known to be shared
// among nodes is taken to be local.
func (w *Rescheduler) anchorOf(c *engine.Container) string {
	isLocal := func(kind engine.Kind, name string) bool {
		copies := w.Homes[kind].Copies(name)
		resource := homes.On(copies, c.Engine)
		if resource == nil && kind == engine.Network && len(copies) > 0 { // a node has an overlay only while that is in use there
			resource = copies[0]
		}
		return resource == nil || resource.Local
	}
	for _, name := range slices.Sorted(slices.Values(c.Networks)) {
		if isLocal(engine.Network, name) {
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
		if isLocal(engine.Volume, name) {
			return fmt.Sprintf("it has data in volume %s on its node", name) + wayOut
		}
	}
	if paths := bindsOf(c, true); len(paths) > 0 {
		return fmt.Sprintf("it can write to %s on its node", paths[0]) + wayOut
	}
	return ""
}

func readOnlyPaths(c *engine.Container) []string { return bindsOf(c, false) }

func bindsOf(c *engine.Container, writable bool) (paths []string) {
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

// dependentsOf returns the containers that link to c or share its network, and the tasks
// that need it in any other way.
func (w *Rescheduler) dependentsOf(c *engine.Container) []*engine.Container {
	own, _ := w.Store.TaskIn(c.ID)
	return slices.DeleteFunc(c.Engine.Containers(), func(other *engine.Container) bool {
		if task, _ := w.Store.TaskIn(other.ID); slices.Contains(task.Needs, own.SwarmID) {
			return false
		}
		shared, _ := strings.CutPrefix(other.Listed("HostConfig.NetworkMode").Str, "container:")
		links := slices.ContainsFunc(c.LinkNames, func(name string) bool { return strings.HasPrefix(name, other.Name+"/") })
		return other.Superseded() || shared != c.ID && shared != c.Name && !links
	})
}

// follow records what e shows of a task now.
func (w *Rescheduler) follow(task store.Task, e *engine.Engine) error {
	// The view may be from before a stop, and must not undo the record of that.
	if c := e.Container(task.ContainerID); c != nil && c.State.Running() && !task.Running {
		if err := e.Refresh(w.term, c.ID); err != nil {
			return err
		}
	}
	return w.update(task, func(task *store.Task) {
		if c := e.Container(task.ContainerID); c != nil {
			*task = w.observed(*task, c)
		}
	})
}
