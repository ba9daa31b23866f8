package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// Before a member's engine is read, the node is admitted, checked for being a duplicate, and named.

const (
	maxNameLength = 253
	// nameTimeout is how long a replica waits for the primary to name a new node.
	nameTimeout = 3 * time.Second
)

// A node's name becomes part of references, expressions and log lines.
var unfitForName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)

// Admit asks the node's agent who it is, and fails unless the node may belong.
func (m *member) Admit(ctx context.Context) (map[string]string, error) {
	c, id := m.cluster, m.engine.ID
	if !view.HasAgent(id) {
		return nil, nil
	}
	introduction, err := c.config.Agents.Introduce(ctx, id, m.engine.Status().Addr, c.Store.Access.Rotation())
	if err != nil {
		return nil, err
	}
	c.removals.note(introduction.Removed)
	if err := checkAdmission(c.Store, id, introduction.Invited); err != nil {
		return nil, err
	}
	c.Status.SetAgentVersion(id, introduction.Version)
	c.Mover.SetCarries(id, introduction.Carries)
	c.Placer.SetMakesSockets(id, introduction.Sockets)
	return introduction.Labels, nil
}

func checkAdmission(shared *store.Store, id string, invited bool) error {
	switch _, known := shared.Nodes.Get(id); {
	case known || shared.Raft.IsManager(id): // A manager's own agent has only the first join token, and needs none.
	case !invited:
		return agent.ErrUninvited
	case shared.Nodes.Count() >= limit.GossipMembers:
		return fmt.Errorf("the cluster has %w", limit.ErrMembers)
	}
	return nil
}

// Name gives the node a name that no other has, and records it in the store.
func (m *member) Name(ctx context.Context, hostname string) (string, error) {
	c, status := m.cluster, m.engine.Status()
	wanted := cmp.Or(unfitForName.ReplaceAllString(hostname[:min(len(hostname), maxNameLength)], "-"), "node")
	if _, known := c.Store.Nodes.Get(m.engine.ID); !known && c.Store.Raft.Term() != nil {
		m.newcomer.Store(true)
		c.Containers.SetUnread(m.engine, false) // No manager has placed anything on it.
	}
	recorded, err := c.Store.Nodes.Register(ctx, store.Node{ID: m.engine.ID, Name: wanted, Addr: status.Addr})
	if errors.Is(err, raftlog.ErrNotPrimary) {
		return m.nameFromPrimary(ctx, wanted)
	}
	if err != nil {
		return "", fmt.Errorf("record the node: %w", err)
	}
	if recorded.Name != wanted && recorded.Name != status.Name {
		c.config.Log.Warnf("Another node is named %s, so the one at %s is named %s", wanted, status.Addr, recorded.Name)
	}
	return recorded.Name, nil
}

// nameFromPrimary waits for the primary to name the node. Without a primary it guesses the name, so that users
// can reach the node's containers.
func (m *member) nameFromPrimary(ctx context.Context, wanted string) (string, error) {
	shared := m.cluster.Store
	waiting, cancel := context.WithTimeout(ctx, nameTimeout)
	defer cancel()
	var known store.Node
	namedOrElected := func() (named bool) {
		known, named = shared.Nodes.Get(m.engine.ID)
		return named || shared.Raft.Term() != nil
	}
	if shared.Raft.Await(waiting, namedOrElected) == nil {
		if known.Name == "" {
			return m.Name(ctx, wanted)
		}
		return known.Name, nil
	}
	if primary, _ := m.cluster.Leadership.AwaitPrimary(ctx, 0); primary != "" {
		return "", errors.New("the primary manager has not admitted it yet")
	}
	m.guessedName.Store(true)
	return wanted, nil
}
