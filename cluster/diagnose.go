package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/observe/doctor"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

// Diagnose looks for what is wrong with the cluster, as seen from this manager.
func (c *Cluster) Diagnose(ctx context.Context) []report.Finding {
	gossip, _ := c.config.Discovery.(*discovery.Gossip)
	return doctor.Cluster{
		Store: c.config.Store, Engines: &c.engines, Gossip: gossip, Agents: c.config.Agents, Fabric: c.fabric,
		Certificates: c.config.Certificates, Led: c.isLed(),
	}.Examine(ctx)
}

// Unready returns why clients should go to another manager, or nil.
func (c *Cluster) Unready() error {
	select {
	case <-c.stopping:
		return errors.New("the manager is stopping")
	default:
	}
	switch {
	case !c.isLed():
		return errors.New("the manager hears from no primary")
	case !c.isReady():
		return errors.New("the manager is still reading its engines")
	}
	return c.config.Store.DiskError()
}

// isLed reports whether this manager is the primary, or has heard from one within an election's time.
func (c *Cluster) isLed() bool {
	const election = 3 * time.Second
	id, heard := c.config.Store.Primary()
	return c.config.Store.Term() != nil || id != "" && time.Since(heard) < election
}
