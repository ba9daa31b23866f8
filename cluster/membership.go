package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
)

var (
	errNotSeen = errors.New("its agent has not been seen in gossip since this manager started")
	errGone    = errors.New("its agent has left gossip: the agent is stopped, or the host is down or cut off")
)

// nodeID identifies an agent by its key, and an engine without one by its address.
func nodeID(entry discovery.Entry) string { return cmp.Or(entry.ID, entry.Addr) }

func hasAgent(nodeID string) bool { return !strings.Contains(nodeID, ":") }

// expectKnownNodes lists the agents that have belonged before, so that one that
// stays away is seen to be missing.
func (c *Cluster) expectKnownNodes(ctx context.Context) {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	for _, known := range c.config.Store.Nodes() {
		if c.config.Agents != nil && hasAgent(known.ID) && c.members[known.ID] == nil {
			c.enrol(ctx, known).engine.Lost(errNotSeen)
		}
	}
}

// reconcile makes the membership follow discovery. An engine that is taken off
// a list has been removed, but an agent that leaves gossip is only down.
func (c *Cluster) reconcile(ctx context.Context, entries []discovery.Entry) {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	entries = slices.DeleteFunc(entries, func(entry discovery.Entry) bool { return c.config.Store.Removed(entry.ID) })
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[nodeID(entry)] = true
	}
	for id, m := range c.members {
		_, admitted := c.config.Store.Node(id)
		switch {
		case present[id]:
		case !hasAgent(id) || !admitted:
			c.expel(m)
		case m.entry != discovery.Entry{}:
			m.entry = discovery.Entry{}
			m.engine.Missed(errGone) // any member can report another as gone
		}
	}
	c.releaseUnlistedNames(ctx, present)

	for _, entry := range entries {
		m := c.members[nodeID(entry)]
		if m == nil {
			known, _ := c.config.Store.Node(nodeID(entry)) // its name, in case it is down
			m = c.enrol(ctx, store.Node{ID: nodeID(entry), Name: known.Name, Addr: entry.Addr})
		}
		if m.entry != entry {
			m.entry = entry
			m.engine.Found(c.endpoint(entry))
		}
	}
}

func (c *Cluster) releaseUnlistedNames(ctx context.Context, present map[string]bool) {
	for _, known := range c.config.Store.Nodes() {
		if hasAgent(known.ID) || present[known.ID] {
			continue
		}
		if err := c.config.Store.RemoveNode(ctx, known.ID); err != nil && ctx.Err() == nil {
			c.config.Log.WithError(err).WithField("node", known.Name).Error("Cannot free the name of a removed node")
		}
		c.reviewHomes(known.ID)
	}
}

func (c *Cluster) reviewHomes(nodeID string) {
	for _, register := range c.homes {
		register.Review(nodeID)
	}
}

func (c *Cluster) enrol(ctx context.Context, known store.Node) *member {
	ctx, stop := context.WithCancel(ctx)
	m := &member{cluster: c, stop: stop, stopped: make(chan struct{})}
	m.engine = c.pool.New(known.ID, known.Name, known.Addr, m)
	m.view = c.sight.saved.File(m.engine)
	m.returning.Store(known.Name != "")
	c.sight.setBlank(m.engine, true)
	c.applySettings(m.engine)
	c.members[known.ID] = m
	c.engines.Add(m.engine)
	if c.sight.restored.Load() {
		m.view.Restore()
	}
	c.goroutines.Go(func() {
		defer close(m.stopped)
		defer m.view.Wait()
		m.engine.Run(ctx)
	})
	return m
}

func (c *Cluster) expel(m *member) {
	healthy := m.engine.Healthy()
	m.stop()
	<-m.stopped
	m.view.Remove()
	c.sight.setBlank(m.engine, false)
	c.duplicates.remove(m)
	delete(c.members, m.engine.ID)
	c.agentVersions.Delete(m.engine.ID)
	c.engines.Remove(m.engine)
	c.ledger.close(m.engine)
	if healthy {
		c.events.Append(eventlog.AboutNode(m.engine, eventlog.NodeDisconnected))
	}
	if name := m.engine.Name(); name != "" {
		c.config.Log.Infof("Removed Engine %s", name)
	}
}

func (c *Cluster) endpoint(entry discovery.Entry) engine.Endpoint {
	return engine.Endpoint{Addr: entry.Addr, Dial: func(ctx context.Context) (net.Conn, error) {
		switch {
		case entry.ID != "":
			return c.config.Agents.DialEngine(ctx, entry.ID, entry.Addr)
		case c.config.EngineTLS != nil:
			return (&tls.Dialer{Config: c.config.EngineTLS}).DialContext(ctx, "tcp", entry.Addr)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", entry.Addr)
	}}
}
