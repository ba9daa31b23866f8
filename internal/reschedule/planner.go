package reschedule

import (
	"fmt"
	"slices"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// planner gathers the facts that a decision is made from, and implements [blockers]. It does no I/O.
type planner struct {
	*base
	*fencing   // It has the blockers that depend on whether a container may still run on a failed node.
	containers *inventory.Inventory
}

func (p *planner) gather(task store.Task) facts {
	f := facts{task: task, keepsHistory: p.store.Tasks.KeepsHistory(), duplicates: p.duplicatesOf(task), blockers: p}
	if f.engine = p.healthy(task.NodeID); f.engine != nil {
		f.container = f.engine.Mirror.Container(task.ContainerID)
		f.outdated = f.container != nil && p.isOutdated(task, f.container)
		original, _ := p.originalOf(task)
		f.incomplete = original.Carried == store.CarriedPart
		f.nodeName, f.installation = f.engine.Name(), installationOf(f.engine)
		f.drained = p.store.Nodes.Settings(task.NodeID).Availability == store.Drained
	} else {
		f.nodeRemoved = p.store.Nodes.Removed(task.NodeID)
		same := p.containers.WithID(task.ContainerID)
		if i := slices.IndexFunc(same, func(c *view.Container) bool { return c.Engine.Healthy() }); i >= 0 {
			f.elsewhere = same[i]
		}
	}
	f.run = p.runs.LastRun(task.NodeID, task.ContainerID)
	return f
}

// duplicatesOf returns a task's duplicates on healthy nodes.
func (p *planner) duplicatesOf(task store.Task) (duplicates []duplicate) {
	for _, c := range p.containers.Labelled(label.SwarmID, task.SwarmID) {
		if c.ID == task.ContainerID || c.Name != task.Name || !c.Engine.Healthy() || !c.Inspected() {
			continue
		}
		if _, hasTask := p.store.Tasks.ByContainer(c.ID); !hasTask && !p.store.Tasks.IsReplaced(c.ID) {
			duplicates = append(duplicates, duplicate{c, p.cluster.Allows(task, c.Engine)})
		}
	}
	return duplicates
}

func (p *planner) dependencyBlocker(task store.Task) string {
	for _, swarmID := range task.Needs {
		needed, ok := p.store.Tasks.Get(swarmID)
		beside := needed.NodeID == task.NodeID && needed.Installation == task.Installation
		if ok && (beside || needed.Starting) {
			return fmt.Sprintf("it depends on %s, which has not moved", needed.Name)
		}
	}
	return ""
}

func (p *planner) dependentBlocker(c *view.Container) string {
	if dependent := p.immovableDependent(c, map[string]bool{}); dependent != nil {
		return fmt.Sprintf("%s depends on it, and cannot move", dependent.Name)
	}
	return ""
}

// immovableDependent returns a container that depends on c and cannot move, or nil. Dependencies may form a cycle, so
// it skips the IDs that it has seen.
func (p *planner) immovableDependent(c *view.Container, seen map[string]bool) *view.Container {
	seen[c.ID] = true
	for _, dependent := range p.dependentsOf(c) {
		if seen[dependent.ID] {
			continue
		}
		task, hasTask := p.store.Tasks.ByContainer(dependent.ID)
		if !hasTask || task.PinReason != "" || p.immovableDependent(dependent, seen) != nil {
			return dependent
		}
	}
	return nil
}

func (p *planner) unconfirmedBlocker(task store.Task) string {
	if !task.Unconfirmed {
		return ""
	}
	if node, isMember := p.store.Nodes.Get(task.NodeID); isMember {
		return fmt.Sprintf("it may have been stopped or removed since the backup or the recovered store was written, "+
			"which only node %s can tell: bring that back, or remove it to have the container made again, without a start",
			node.Name)
	}
	return p.unreadBlocker()
}

func (p *planner) unreadBlocker() string {
	if unread := p.engines.Unread(p.store); len(unread) > 0 {
		return fmt.Sprintf("it may have moved since the backup, and node %s has not been read yet: "+
			"bring that back, or remove it", unread[0].Name())
	}
	return ""
}
