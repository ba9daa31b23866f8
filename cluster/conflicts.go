package cluster

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// noteLatecomer remembers a container that turns up with a name that a manager has given to
// another: it was made while its node was out of sight, or by a create whose client was not
// told of it. Any other clash is the doing of whoever went to an engine directly, and stands.
func (m *member) noteLatecomer(arrived *engine.Container) {
	c := m.cluster
	for _, holder := range c.containers.AllNamed(arrived.Name) {
		byManager := func(container *engine.Container) bool { return container.Labels[label.SwarmID] != "" }
		older, newer := arrived, holder
		if older.Created.After(newer.Created) {
			older, newer = newer, older
		}
		switch returning := m.returning.Load() && !m.engine.Healthy(); {
		case holder.ID == arrived.ID || holder.Labels[label.SwarmID] == arrived.Labels[label.SwarmID]: // the rescheduler's business
		case !c.sight.restored.Load(): // the order of arrival says nothing yet
			if byManager(older) && byManager(newer) {
				c.latecomers.Store(older.ID, older.Engine)
			}
		case byManager(holder) && (returning && older == arrived || m.engine.Healthy() && byManager(arrived) && arrived.State.StartedAt.IsZero()):
			c.latecomers.Store(arrived.ID, arrived.Engine)
		}
	}
}

// noteLateRename is noteLatecomer for a container that a returning node has under a new name. The
// rename may have reached the engine just as the node was cut off, so that no manager saw it.
func (m *member) noteLateRename(renamed *engine.Container) {
	if !m.returning.Load() || m.engine.Healthy() {
		return
	}
	for _, holder := range m.cluster.containers.AllNamed(renamed.Name) {
		if id := holder.Labels[label.SwarmID]; holder.Engine != m.engine && id != "" && id != renamed.Labels[label.SwarmID] {
			m.cluster.latecomers.Store(renamed.ID, m.engine)
		}
	}
}

// clashingLatecomers forgets those whose name is no longer in dispute, and returns the rest.
func (c *Cluster) clashingLatecomers() (clashing []*engine.Container) {
	for id, on := range c.latecomers.Range {
		e, _ := on.(*engine.Engine)
		containerID, _ := id.(string)
		latecomer := e.Container(containerID)
		if latecomer != nil && slices.ContainsFunc(c.containers.AllNamed(latecomer.Name), func(other *engine.Container) bool { return other.ID != latecomer.ID }) {
			clashing = append(clashing, latecomer)
		} else {
			c.latecomers.Delete(id)
		}
	}
	return clashing
}

// renameLatecomers leaves them running. What fails is tried in the next round.
func (c *Cluster) renameLatecomers(ctx context.Context) {
	for _, latecomer := range c.clashingLatecomers() {
		e, name := latecomer.Engine, latecomer.Name+"-displaced-"+latecomer.ID[:12]
		// The view of a node that is down may be too old to show who has the name.
		if !e.Healthy() || !slices.ContainsFunc(c.containers.AllNamed(latecomer.Name), func(other *engine.Container) bool {
			return other.ID != latecomer.ID && other.Engine.Healthy()
		}) {
			continue
		}
		_, err := e.Fetch(ctx, engine.Call{Method: http.MethodPost, Path: "/containers/" + latecomer.ID + "/rename", Query: url.Values{"name": {name}}})
		if err == nil {
			c.config.Log.Warnf("Container %s on node %s is renamed to %s, as its name was given to another meanwhile", latecomer.Name, e.Name(), name)
			_ = e.Refresh(ctx, latecomer.ID) // or else its event shows it
		}
	}
}

func errSuperseded(container *engine.Container) error {
	return fault.Conflict("container %s is fenced and has been replaced, so it must not run again", container.Name)
}
