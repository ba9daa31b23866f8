package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// UpdateNode replaces a node's settings, unless they have changed since the version that they name.
func (c *Cluster) UpdateNode(ctx context.Context, settings store.Settings) error {
	if err := checkSettings(settings); err != nil {
		return err
	}
	c.adminMu.Lock()
	defer c.adminMu.Unlock()
	e := c.Engines.ByID(settings.NodeID)
	if e == nil {
		return fault.Invalid("this manager offers no engine, so it has no availability and no labels")
	}
	was := c.Store.Nodes.Settings(e.ID)
	if settings.Promoted && !was.Promoted && c.fabric == nil {
		return fault.Invalid("to promote a node is to have it manage the overlay fabric, " +
			"and there is none without --overlay: " +
			"for a further manager of the cluster, run `shoal manage \"$(shoal token --manager)\"`")
	}
	if settings.Version != was.Version {
		return fault.Conflict("update out of sequence: node %s was changed meanwhile", e.Name())
	}
	settings.Version++
	if err := c.Store.Nodes.PutSettings(ctx, settings); err != nil {
		return err
	}
	c.applySettings()
	if settings.Availability != was.Availability {
		c.config.Log.Infof("Node %s is set to %s", e.Name(), settings.Availability)
	}
	c.wakeRescheduler()
	return nil
}

func checkSettings(settings store.Settings) error {
	if !slices.Contains([]store.Availability{store.Active, store.Paused, store.Drained}, settings.Availability) {
		return fault.Invalid("invalid availability %q: use active, pause or drain", settings.Availability)
	}
	for key := range settings.Labels {
		if strings.TrimSpace(key) == "" || key == "node" {
			return fault.Invalid("a node cannot have the label %q: "+
				"a key must not be empty, and \"node\" is the node's name", key)
		}
	}
	if _, err := gpu.Parse(settings.Labels[label.GPUs]); err != nil {
		return fault.Invalid("label %s: %v", label.GPUs, err)
	}
	return nil
}

// RemoveNode takes a node or a manager out of the cluster for good. Without force it must be
// down, and have nothing that would be lost.
func (c *Cluster) RemoveNode(ctx context.Context, id string, force bool) error {
	c.adminMu.Lock()
	defer c.adminMu.Unlock()
	name, up := id, false
	e := c.Engines.ByID(id)
	if e != nil {
		name, up = e.Name(), e.Healthy()
	}
	if !view.HasAgent(id) {
		return fault.Invalid("node %s is in the manager's list or file of engines: take it off there", name)
	}
	for _, m := range c.Store.Managers.All() {
		if m.ID != id {
			continue
		}
		if err := c.Store.Raft.CheckQuorumWithout(ctx, id); err != nil {
			return fmt.Errorf("cannot remove manager %s: %w", m.Name, err)
		}
		name, up = m.Name, up || !m.Silent
	}
	if up && !force {
		return fault.Conflict("node %s is not down and can't be removed: "+
			"drain it and stop its shoal process first, or use --force", name)
	}
	if e != nil && !force {
		if err := c.removals.check(ctx, e); err != nil {
			return err
		}
	}

	ctx = context.WithoutCancel(ctx)
	defer c.rescheduler().Evict(id)()
	keepers := c.removals.keepers()
	if err := c.Store.Nodes.Ban(ctx, id); err != nil {
		return err
	}
	c.applySettings()
	c.wakeRescheduler()
	c.removals.announce(ctx, keepers, id)
	return c.Store.Managers.DismissRemoved(ctx)
}
