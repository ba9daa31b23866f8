package cluster

import (
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
)

// groupTies keep a container with the one that it replaces, and with the others
// of its groups.
func (c *Cluster) groupTies(job *creation) []locality.Need {
	var ties []locality.Need
	prefer := func(subject string, nodes func() []*engine.Engine) {
		ties = append(ties, locality.Need{Subject: subject, Strength: locality.Preferred, Nodes: nodes})
	}
	if old := c.forerunner(job.spec.Labels); old != nil && job.succession == nil {
		prefer("container "+old.ID, func() []*engine.Engine { return []*engine.Engine{old.Engine} })
	}
	if len(job.spec.Placement.Spread) > 0 { // asked for, which keeping together was not
		return ties
	}
	for _, key := range c.config.GroupBy {
		if value := job.spec.Labels[key]; value != "" {
			prefer("group "+key+"="+value, func() []*engine.Engine { return c.groupNodes(key, value) })
		}
	}
	return ties
}

// groupNodes returns where a group's containers are, or else its volumes: after
// `compose down`, the first container must go where a later one's data is.
func (c *Cluster) groupNodes(key, value string) []*engine.Engine {
	if members := c.containers.Labelled(key, value); len(members) > 0 {
		return roster.Of(members)
	}
	return c.homes[engine.Volume].Labelled(key, value)
}
