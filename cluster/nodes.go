package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Settings returns what operators have said of a node.
func (c *Cluster) Settings(nodeID string) store.Settings { return c.config.Store.Settings(nodeID) }

// UpdateNode replaces a node's settings, if they are still of the version that they name.
func (c *Cluster) UpdateNode(ctx context.Context, settings store.Settings) error {
	if err := checkSettings(settings); err != nil {
		return err
	}
	c.settingsMu.Lock()
	defer c.settingsMu.Unlock()
	e := c.engines.ByID(settings.NodeID)
	if e == nil {
		return fault.Invalid("this manager offers no engine, so it has no availability and no labels")
	}
	was := c.Settings(e.ID)
	if settings.Promoted && !was.Promoted && c.fabric == nil {
		return fault.Invalid("to promote a node is to have it manage the overlay fabric, and there is none without --overlay: " +
			"for a further manager of the cluster, run `shoal manage \"$(shoal token --manager)\"`")
	}
	if settings.Version != was.Version {
		return fault.Conflict("update out of sequence: node %s was changed meanwhile", e.Name())
	}
	settings.Version++
	if err := c.config.Store.PutSettings(ctx, settings); err != nil {
		return err
	}
	c.applyAllSettings()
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
			return fault.Invalid("a node cannot have the label %q: a key must not be empty, and \"node\" is the node's name", key)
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
	c.settingsMu.Lock()
	defer c.settingsMu.Unlock()
	name, up := id, false
	e := c.engines.ByID(id)
	if e != nil {
		name, up = e.Name(), e.Healthy()
	}
	if !hasAgent(id) {
		return fault.Invalid("node %s is in the manager's list or file of engines: take it off there", name)
	}
	for _, m := range c.config.Store.Managers() {
		if m.ID != id {
			continue
		}
		if err := c.config.Store.CanSpare(ctx, id); err != nil {
			return fmt.Errorf("cannot remove manager %s: %w", m.Name, err)
		}
		name, up = m.Name, up || !m.Silent
	}
	if up && !force {
		return fault.Conflict("node %s is not down and can't be removed: drain it and stop its shoal process first, or use --force", name)
	}
	if e != nil && !force {
		if err := c.checkRetirement(ctx, e); err != nil {
			return err
		}
	}

	ctx = context.WithoutCancel(ctx)
	defer c.rescheduler().Evict(id)()
	keepers := c.keepersOfRemoval()
	if err := c.config.Store.BanNode(ctx, id); err != nil {
		return err
	}
	c.applyAllSettings()
	c.wakeRescheduler()
	c.announceRemoval(ctx, keepers, id)
	return c.config.Store.DismissRemoved(ctx)
}

func (c *Cluster) wakeRescheduler() {
	if w := c.rescheduler(); w != nil {
		w.Wake()
	}
}

// followNodes keeps up with what the store says of the nodes.
func (c *Cluster) followNodes(ctx context.Context) {
	for ctx.Err() == nil {
		changed, began := c.config.Store.NodesChanged(), time.Now()
		c.expectKnownNodes(ctx)
		c.applyAllSettings()
		took := time.Since(began)
		select {
		case <-changed:
			pace.Pause(ctx, storePause+min(50*took, time.Second)) // thousands that join must not cost a round each
		case <-ctx.Done():
		}
	}
}

func (c *Cluster) applyAllSettings() {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	for id, m := range c.members {
		if c.config.Store.Removed(id) {
			c.expel(m)
			c.reviewHomes(id)
			continue
		}
		c.applySettings(m.engine)
		if m.guessedName.Load() && m.entry.Addr != "" {
			// Connecting afresh has it named, or recorded if this is the primary now.
			if known, ok := c.config.Store.Node(id); ok && known.Name != m.engine.Name() || !ok && c.config.Store.Term() != nil {
				m.guessedName.Store(false)
				m.engine.Found(c.endpoint(m.entry))
			}
		}
	}
}

func (c *Cluster) applySettings(e *engine.Engine) {
	settings := c.Settings(e.ID)
	e.Amend(engine.Amendment{Labels: settings.Labels, Cordoned: settings.Availability != store.Active})
}
