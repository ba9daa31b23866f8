package cluster

import (
	"errors"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Node is the state of one node at one moment.
type Node struct {
	ID string
	*engine.Status
	// Containers is zero until the node's reservations are known.
	Containers         engine.Counts
	Reserved, Capacity node.Resources
	ReservedGPUs, GPUs int
	Availability       store.Availability
	// Overlay is its part in the overlay fabric, if there is one.
	Overlay string
}

// Nodes returns the nodes that belong to the cluster, and those that may once
// they can be reached.
func (c *Cluster) Nodes() []Node {
	engines := c.engines.All()
	nodes := make([]Node, 0, len(engines))
	for _, e := range engines {
		n := Node{ID: e.ID, Status: e.Status(), Availability: c.Settings(e.ID).Availability, Overlay: c.fabric.Describe(e)}
		unvetted := hasAgent(n.ID) && n.Name == "" && n.Err == nil
		if unvetted || errors.Is(n.Err, agent.ErrUninvited) {
			continue
		}
		if n.State != engine.Pending {
			n.Containers = e.Counts()
			c.ledger.readUsage(&n)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// Scheduler returns the scheduler that places the cluster's containers.
func (c *Cluster) Scheduler() *scheduler.Scheduler { return c.scheduler.Load() }

// SetScheduler has s make the decisions that begin from now on.
func (c *Cluster) SetScheduler(s *scheduler.Scheduler) { c.scheduler.Store(s) }

// Classic reports whether the cluster behaves as Classic Swarm did.
func (c *Cluster) Classic() bool { return c.config.Classic }

// AllEngines returns every engine, healthy or not.
func (c *Cluster) AllEngines() []*engine.Engine { return c.engines.All() }

// Engines returns the engines that can be given work.
func (c *Cluster) Engines() []*engine.Engine { return c.engines.Healthy() }
