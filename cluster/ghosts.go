package cluster

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// dropGhosts forgets the containers of nodes that are down if healthy nodes have
// them. An agent that has lost its data folder brings its engine back as a new
// node, and the old one's view would hold the containers' names for ever.
func (c *Cluster) dropGhosts(context.Context) {
	for _, e := range c.engines.All() {
		if e.Status().State != engine.Unhealthy {
			continue
		}
		for _, container := range e.Containers() {
			if slices.ContainsFunc(c.containers.WithID(container.ID), func(twin *engine.Container) bool { return twin.Engine.Healthy() }) {
				e.Forget(container.ID)
			}
		}
	}
}

// warnOfTwin tells the operator, once, that a healthy node has a container of this member's
// too. Commands that name such a container are refused as ambiguous.
func (m *member) warnOfTwin(container *engine.Container) {
	if m.warnedOfTwin {
		return
	}
	for _, twin := range m.cluster.containers.WithID(container.ID) {
		if twin.Engine != m.engine && twin.Engine.Healthy() {
			m.warnedOfTwin = true
			m.cluster.config.Log.Warnf("Nodes %s and %s both have container %s: if one is a clone, remove the containers that it was cloned with",
				m.engine.Name(), twin.Engine.Name(), container.Name)
		}
	}
}
