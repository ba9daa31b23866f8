package cluster

import (
	"cmp"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Held returns the containers that should have moved and have not, or could not if they had
// to, each with the reason.
func (c *Cluster) Held() []report.Held {
	held, rescheduler := []report.Held{}, c.rescheduler()
	for _, task := range c.config.Store.Tasks() {
		e, reason := c.engines.ByID(task.NodeID), task.Anchor
		due := e == nil || !e.Healthy() || c.Settings(e.ID).Availability == store.Drained
		if rescheduler != nil || due {
			reason = cmp.Or(rescheduler.Trouble(task), reason)
		}
		if due || reason != "" {
			known, _ := c.config.Store.Node(task.NodeID)
			held = append(held, report.Held{Container: task.Name, Node: cmp.Or(known.Name, task.NodeID), Reason: cmp.Or(reason, "it is about to move")})
		}
	}
	for container, reason := range c.uncovered() {
		held = append(held, report.Held{Container: container.Name, Node: container.Engine.Name(), Reason: reason})
	}
	slices.SortFunc(held, func(a, b report.Held) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Container, b.Container))
	})
	return held
}

// uncovered returns the containers that are no tasks, where that matters.
func (c *Cluster) uncovered() map[*engine.Container]string {
	reasons := map[*engine.Container]string{}
	note := func(container *engine.Container, reason string) {
		if _, covered := c.config.Store.TaskIn(container.ID); !covered && !container.Superseded() && !c.config.Store.IsLeftover(container.ID) {
			reasons[container] = reason
		}
	}
	for _, e := range c.engines.All() {
		if c.Settings(e.ID).Availability != store.Drained {
			continue
		}
		for _, container := range e.Containers() {
			if !container.State.Ended() {
				note(container, "it has no reschedule policy (`shoal adopt` gives it one)")
			}
		}
	}
	for _, container := range c.containers.Labelled(label.Reschedule, rawjson.Encode([]string{spec.OnNodeFailure})) {
		if container.Labels[label.Replaces] == "" || !container.State.StartedAt.IsZero() {
			note(container, "it asks to be rescheduled, but no manager has recorded it (`shoal adopt` does)")
		}
	}
	return reasons
}
