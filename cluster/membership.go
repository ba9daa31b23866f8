package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// storePause folds a burst of changes to the store into one look at it.
	storePause = 50 * time.Millisecond
	// labelsPause comes between two rounds of questions to the agents, and labelsPace between two questions,
	// each of which costs a TLS handshake.
	labelsPause = 10 * time.Second
	labelsPace  = 100 * time.Millisecond
	// agentTimeout keeps a hung agent from holding up a round of questions.
	agentTimeout = 2 * time.Second
)

var (
	errNotSeen = errors.New("its agent has not been seen in gossip since this manager started")
	errGone    = errors.New("its agent has left gossip: the agent is stopped, or the host is down or cut off")
)

// nodeID identifies an agent by its key, and an engine without one by its address.
func nodeID(entry discovery.Entry) string { return cmp.Or(entry.ID, entry.Addr) }

// expectKnownNodes adds the agents that the store knows, so that one that stays away is seen to be missing.
func (c *Cluster) expectKnownNodes(ctx context.Context) {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	for _, known := range c.Store.Nodes.All() {
		if c.config.Agents != nil && view.HasAgent(known.ID) && c.members[known.ID] == nil {
			c.addMember(ctx, known).engine.Watcher.Lost(errNotSeen)
		}
	}
}

// reconcile makes the membership follow discovery. An engine that is taken off a list has been removed,
// but an agent that leaves gossip is only down.
func (c *Cluster) reconcile(ctx context.Context, entries []discovery.Entry) {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	entries = slices.DeleteFunc(entries, func(entry discovery.Entry) bool { return c.Store.Nodes.Removed(entry.ID) })
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[nodeID(entry)] = true
	}
	for id, m := range c.members {
		_, admitted := c.Store.Nodes.Get(id)
		switch {
		case present[id]:
		case !view.HasAgent(id) || !admitted:
			c.removeMember(m)
		case m.entry != discovery.Entry{}:
			m.entry = discovery.Entry{}
			m.engine.Watcher.MaybeLost(errGone) // This may be false: any member of the gossip can report another as gone.
		}
	}
	for _, known := range c.Store.Nodes.All() {
		if view.HasAgent(known.ID) || present[known.ID] {
			continue
		}
		if err := c.Store.Nodes.Remove(ctx, known.ID); err != nil && ctx.Err() == nil {
			c.config.Log.WithError(err).WithField("node", known.Name).Error("Cannot free the name of a removed node")
		}
		c.reviewHomes(known.ID)
	}

	for _, entry := range entries {
		m := c.members[nodeID(entry)]
		if m == nil {
			known, _ := c.Store.Nodes.Get(nodeID(entry)) // The store has its name, in case it is down.
			m = c.addMember(ctx, store.Node{ID: nodeID(entry), Name: known.Name, Addr: entry.Addr})
		}
		if m.entry != entry {
			m.entry = entry
			m.connect()
		}
	}
}

func (c *Cluster) reviewHomes(nodeID string) {
	for _, register := range c.homes {
		register.Review(nodeID)
	}
}

// addMember begins to watch a node. The caller holds c.membersMu.
func (c *Cluster) addMember(ctx context.Context, known store.Node) *member {
	ctx, stop := context.WithCancel(ctx)
	m := &member{cluster: c, stop: stop, stopped: make(chan struct{})}
	m.engine = c.pool.New(known.ID, known.Name, known.Addr, m)
	m.saved = c.views.File(m.engine)
	m.returning.Store(known.Name != "")
	c.Containers.SetUnread(m.engine, true)
	m.applySettings()
	c.members[known.ID] = m
	c.Engines.Add(m.engine)
	if c.viewsRestored.Load() {
		m.saved.Restore()
	}
	c.goroutines.Go(func() {
		defer close(m.stopped)
		defer m.saved.Wait()
		m.engine.Run(ctx)
	})
	return m
}

// removeMember has every part forget a node. The caller holds c.membersMu.
func (c *Cluster) removeMember(m *member) {
	e, healthy := m.engine, m.engine.Healthy()
	m.stop()
	<-m.stopped
	m.saved.Remove()
	delete(c.members, e.ID)
	c.duplicates.remove(m, nil)
	c.Containers.SetUnread(e, false)
	c.Status.SetAgentVersion(e.ID, "")
	c.Mover.SetCarries(e.ID, false)
	c.ledger.RemoveNode(e.ID)
	c.Placer.ForgetNode(e.ID)
	c.Engines.Remove(e)
	if healthy {
		c.Events.Append(eventlog.AboutNode(e, eventlog.NodeDisconnected))
	}
	if name := e.Name(); name != "" {
		c.config.Log.Infof("Removed Engine %s", name)
	}
}

// connect has the engine connect afresh, at the address that discovery gave. The caller holds Cluster.membersMu.
func (m *member) connect() {
	entry, config := m.entry, &m.cluster.config
	m.engine.Watcher.Found(engine.Endpoint{Addr: entry.Addr, Dial: func(ctx context.Context) (net.Conn, error) {
		switch {
		case entry.ID != "":
			return config.Agents.DialEngine(ctx, entry.ID, entry.Addr)
		case config.EngineTLS != nil:
			return (&tls.Dialer{Config: config.EngineTLS}).DialContext(ctx, "tcp", entry.Addr)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", entry.Addr)
	}})
}

// followNodes keeps up with what the store says of the nodes.
func (c *Cluster) followNodes(ctx context.Context) {
	for ctx.Err() == nil {
		changed, began := c.Store.Nodes.Changed(), time.Now()
		c.expectKnownNodes(ctx)
		c.applySettings()
		took := time.Since(began)
		select {
		case <-changed:
			pace.Pause(ctx, storePause+min(50*took, time.Second)) // Thousands that join must not cost a round each.
		case <-ctx.Done():
		}
	}
}

// applySettings brings each member in line with the store: its removal, its labels and availability, and its name.
func (c *Cluster) applySettings() {
	c.membersMu.Lock()
	defer c.membersMu.Unlock()
	for id, m := range c.members {
		if c.Store.Nodes.Removed(id) {
			c.removeMember(m)
			c.reviewHomes(id)
			continue
		}
		if m.applySettings(); !m.guessedName.Load() || m.entry.Addr == "" {
			continue
		}
		// A new connection gets the node its real name, or records it if this manager is the primary by now.
		if known, ok := c.Store.Nodes.Get(id); ok && known.Name != m.engine.Name() || !ok && c.Store.Raft.Term() != nil {
			m.guessedName.Store(false)
			m.connect()
		}
	}
}

func (m *member) applySettings() {
	settings := m.cluster.Store.Nodes.Settings(m.engine.ID)
	m.engine.Amend(view.Amendment{Labels: settings.Labels, Cordoned: settings.Availability != store.Active})
}

// followAgentLabels notices labels that change while an agent runs, as when the driver of its GPUs loads late.
func (c *Cluster) followAgentLabels(ctx context.Context) {
	for c.config.Agents != nil && pace.Pause(ctx, labelsPause) {
		for _, e := range c.Engines.Healthy() {
			if !pace.Pause(ctx, labelsPace) {
				return
			}
			asking, cancel := context.WithTimeout(ctx, agentTimeout)
			_ = e.RefreshLabels(asking) // The next round tries again.
			cancel()
		}
	}
}

// forgetMovedEngines forgets the containers of nodes that are down if healthy nodes have them. An agent that
// has lost its data folder brings its engine back as a new node, and the old node's view would hold the
// containers' names for ever.
func (c *Cluster) forgetMovedEngines(context.Context) {
	onHealthyNode := func(container *view.Container) bool { return container.Engine.Healthy() }
	for _, e := range c.Engines.All() {
		if e.Status().State != view.Unhealthy {
			continue
		}
		for _, container := range e.Mirror.Containers() {
			if slices.ContainsFunc(c.Containers.Inventory.WithID(container.ID), onHealthyNode) {
				e.Mirror.Forget(container.ID)
			}
		}
	}
}
