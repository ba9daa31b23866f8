package rig

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// The roles of a manager.
const (
	Primary = "primary"
	Replica = "replica"
)

// NewManagedCluster is NewGossipCluster with several managers, each of which votes and
// has read the engines. Stop and Start work on any of them.
//
// A loaded machine may hold an election at any time, so ask for the Primary when it matters.
func NewManagedCluster(t *testing.T, managers, engines int, flags ...string) *Cluster {
	t.Helper()
	c := NewGossipCluster(t, engines, flags...)
	c.AddManagers(managers-1, flags...)
	return c
}

// ManagerURL returns the URL for further managers. The manager need never have run.
func (m *Manager) ManagerURL() string {
	m.Member.t.Helper()
	return Shoal(m.Member.t, "create", "--manager", "--data-dir", m.Dir,
		"--advertise", m.Gossip.Addr().String(), "--gossip-port", m.gossipPort()).Output()
}

// AddManagers starts n further managers, and returns them once they vote and have read the engines.
func (c *Cluster) AddManagers(n int, flags ...string) (added []*Manager) {
	c.Member.t.Helper()
	url := c.ManagerURL()
	for range n {
		m := NewManager(c.Member.t, append([]string{url}, flags...)...)
		m.Start()
		added = append(added, m)
	}
	c.Others = append(c.Others, added...)
	c.Primary()
	for _, m := range added {
		m.AwaitHealthy(len(c.Engines))
	}
	return added
}

// Managers returns the managers that are running, the founder first.
func (c *Cluster) Managers() []*Manager {
	return slices.DeleteFunc(append([]*Manager{c.Manager}, c.Others...), func(m *Manager) bool {
		return m.Process == nil || m.exited()
	})
}

// Primary waits until the running managers all vote and follow one primary, which it returns.
func (c *Cluster) Primary() (primary *Manager) {
	c.Member.t.Helper()
	await.NoError(c.Member.t, func() error {
		var roles, followed []string
		primary = nil
		for _, m := range c.Managers() {
			role := m.Status("Role")
			roles, followed = append(roles, role), append(followed, m.Status("Primary"))
			if role == Primary {
				primary = m
			}
		}
		idle := slices.ContainsFunc(roles, func(role string) bool { return role != Primary && role != Replica })
		if primary == nil || idle || len(slices.Compact(slices.Clone(followed))) > 1 {
			return fmt.Errorf("the managers have the roles %q, and follow %q", roles, followed)
		}
		return nil
	})
	return primary
}

// Roles is Primary that also returns the other running managers.
func (c *Cluster) Roles() (primary *Manager, replicas []*Manager) {
	c.Member.t.Helper()
	primary = c.Primary()
	return primary, slices.DeleteFunc(c.Managers(), func(m *Manager) bool { return m == primary })
}

// Status returns a row of docker info that is about the cluster, such as Role.
func (c *Client) Status(key string) string {
	c.t.Helper()
	for _, row := range c.systemStatus() {
		if row[0] == key {
			return row[1]
		}
	}
	return ""
}
