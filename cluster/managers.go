package cluster

import (
	"github.com/shoal-cluster/shoal/internal/store"
)

func (c *Cluster) managerAddr(id string) string {
	if c.config.ManagerAddr == nil {
		return ""
	}
	return c.config.ManagerAddr(id)
}

// Manager is the state of one manager at one moment.
type Manager struct {
	store.Manager
	Addr string
	Self bool
}

// Role uses Classic Swarm's words, where it had any.
func (m Manager) Role() string {
	switch {
	case m.Primary:
		return "primary"
	case m.Voter:
		return "replica"
	}
	return "joining"
}

// Managers returns the managers, as far as this one knows.
func (c *Cluster) Managers() (managers []Manager) {
	for _, m := range c.config.Store.Managers() {
		managers = append(managers, Manager{Manager: m, Addr: c.managerAddr(m.ID), Self: m.ID == c.config.Store.ID()})
	}
	return managers
}
