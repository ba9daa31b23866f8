package cluster

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

func (m *member) Admit(ctx context.Context) (map[string]string, error) {
	id, config := m.engine.ID, &m.cluster.config
	if !hasAgent(id) {
		return nil, nil
	}
	introduction, err := config.Agents.Introduce(ctx, id, m.engine.Status().Addr, config.Store.Rotation())
	if err != nil {
		return nil, err
	}
	m.cluster.noteRemovals(introduction.Removed)
	if err := checkAdmission(config.Store, id, introduction.Invited); err != nil {
		return nil, err
	}
	m.cluster.agentVersions.Store(id, introduction.Version)
	return introduction.Labels, nil
}

func checkAdmission(shared *store.Store, id string, invited bool) error {
	switch _, known := shared.Node(id); {
	case known || shared.IsManager(id): // a manager's own agent has only the first token, and needs none
	case !invited:
		return agent.ErrUninvited
	case shared.NodeCount() >= limit.GossipMembers:
		return fmt.Errorf("the cluster has %w", limit.ErrMembers)
	}
	return nil
}

// RotateToken has a new join token admit nodes in place of the present one, and returns
// the name of the rotation. CA is the fingerprint of the cluster that the caller means.
func (c *Cluster) RotateToken(ctx context.Context, ca string) (string, error) {
	return c.changeToken(ctx, ca, rand.Text())
}

// ReinstateToken is RotateToken, but to the join token that a restore or a recovery has voided.
func (c *Cluster) ReinstateToken(ctx context.Context, ca string) (string, error) {
	restoration, restored := c.config.Store.Restored()
	if !restored {
		return "", fault.Invalid("the cluster has not been restored or recovered, so there is no join token to reinstate")
	}
	return c.changeToken(ctx, ca, restoration.Rotation)
}

func (c *Cluster) changeToken(ctx context.Context, ca, rotation string) (string, error) {
	if err := c.checkCA(ca); err != nil {
		return "", err
	}
	return rotation, c.config.Store.PutRotation(ctx, rotation)
}

// checkCA fails unless the fingerprint is that of the cluster's present CA.
func (c *Cluster) checkCA(ca string) error {
	switch {
	case c.config.Agents == nil:
		return fault.Invalid("a manager of a list or a file has no join token")
	case ca != c.config.Agents.Authority().Token().CA.String():
		return fault.Invalid("this manager is of another cluster than the data folder: name the right one with -H")
	}
	return nil
}
