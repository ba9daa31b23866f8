package cluster

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// member is the [view.Owner] of one engine. It passes each change on the engine to the parts that must know.
type member struct {
	cluster *Cluster
	engine  *view.Engine
	saved   *saved.File
	entry   discovery.Entry // zero while the node is absent; Cluster.membersMu guards it

	// These are guarded by duplicates.mu. Original is the member that counts, if this one is its duplicate.
	identity view.Identity
	original *member

	warnedOfClone bool
	// returning is set if the node was part of the cluster before its present connection.
	returning atomic.Bool
	// newcomer is set for a node that has first joined while this process was the primary.
	newcomer atomic.Bool
	// guessedName is set while its name is not from the store.
	guessedName atomic.Bool

	stop    context.CancelFunc
	stopped chan struct{}
}

func (m *member) StatusChanged(was, is *view.Status) {
	c := m.cluster
	m.saveStatus(was, is)
	described, err := placement.DescribeNode(m.engine.ID, is, c.config.Overcommit)
	if err != nil && is.Labels[label.GPUs] != was.Labels[label.GPUs] {
		c.config.Log.WithError(err).Warnf("Node %s is taken to have no GPU, as its label %s is wrong", is.Name, label.GPUs)
	}
	if is.CPUs > 0 || was.CPUs > 0 { // The engine has described itself.
		c.ledger.SetNode(described)
	}
	if was.State != is.State {
		c.gateway.EngineChanged(m.engine)
	}
	if was.State != view.Healthy && is.State == view.Healthy {
		m.returning.Store(true)
		c.reviewHomes(m.engine.ID)
		c.wakeRescheduler()
	}
	m.reportStatus(was, is)
}

// reportStatus tells the operator and the clients of a change in the node's health.
func (m *member) reportStatus(was, is *view.Status) {
	log, events := m.cluster.config.Log, m.cluster.Events
	switch {
	case was.Trouble.Err == nil && is.Trouble.Err != nil:
		log.Warnf("Node %s is passed over for now, as %v", is.Name, is.Trouble.Err)
	case was.Trouble.Err != nil && is.Trouble.Err == nil && is.State == view.Healthy:
		log.Infof("Node %s runs containers again", is.Name)
	}
	switch {
	case errors.Is(is.Err, view.ErrStopped), errors.Is(is.Err, errNotSeen):
	case was.State == view.Pending && is.State == view.Healthy:
		log.Infof("Registered Engine %s at %s", is.Name, is.Addr)
		events.Append(eventlog.AboutNode(m.engine, eventlog.NodeConnected))
	case was.State == view.Unhealthy && is.State == view.Healthy:
		log.Infof("Engine %s is healthy again", is.Name)
		events.Append(eventlog.AboutNode(m.engine, eventlog.NodeReconnected))
	case was.State == view.Healthy && is.State == view.Unhealthy:
		log.WithError(is.Err).Warnf("Engine %s is unhealthy", is.Name)
		events.Append(eventlog.AboutNode(m.engine, eventlog.NodeDisconnected))
	case !m.engine.Mirror.WasRead() && is.Err != nil && (was.Err == nil || errors.Is(was.Err, errNotSeen)):
		log.WithError(is.Err).Warnf("Cannot use the engine at %s", is.Addr)
	}
}

// saveStatus begins to save the node's view once it is complete, and stops when the engine is no longer watched.
// The engine empties its view after that, and the empty view must not be saved.
func (m *member) saveStatus(was, is *view.Status) {
	switch {
	case errors.Is(is.Err, view.ErrStopped):
		m.saved.Close()
	case was.State != view.Pending:
	// A newcomer that cannot be read gets an empty view, so that it is not taken for unseen after a restart.
	case is.State != view.Pending, is.Err != nil && m.newcomer.Load():
		m.cluster.Containers.SetUnread(m.engine, false)
		m.saved.Begin()
	case errors.Is(is.Err, agent.ErrNotDocker): // An earlier release may have admitted it.
		m.cluster.Containers.SetUnread(m.engine, false)
	}
	if was.State != is.State || !reflect.DeepEqual(was.Info, is.Info) {
		m.saved.Record(view.Snapshot{Info: &is.Info})
	}
}

func (m *member) ContainerChanged(was, is *view.Container) {
	c, id, listed := m.cluster, cmp.Or(is, was).ID, is
	m.saved.Record(view.Snapshot{Containers: map[string]*view.Container{id: is}})
	switch returning := m.returning.Load() && !m.engine.Healthy(); {
	case is == nil:
		c.Placer.ForgetContainer(id)
	case c.hidden.Hides(is):
		listed = nil
	case was == nil && !c.Store.Tasks.IsReplaced(id):
		m.warnOfClone(is)
		c.conflicts.noteNew(is, returning, !c.viewsRestored.Load())
	case was != nil && was.Name != is.Name && returning:
		c.conflicts.noteRenamed(is)
	}
	// The inventory must hear before the ledger drops the container's claim, or its name would be free in between.
	c.Containers.Inventory.Replace(was, listed)
	c.gateway.Set(m.engine, id, listed)
	if is == nil {
		c.ledger.RemoveContainer(m.engine.ID, id)
		if past := was.Past(); past != nil && past.AutoRemove && len(past.Anonymous) > 0 && m.engine.Healthy() {
			go c.Lifecycle.RemoveAnonymous(context.Background(), was)
		}
	} else {
		if is.State.Running() {
			c.Mover.Followers.Starting(is)
		}
		c.restarts.ContainerChanged(was, is)
		c.ledger.SetContainer(m.engine.ID, placement.DescribeContainer(is, spec.Rules{Classic: c.config.Classic}))
	}
}

// warnOfClone tells the operator, once, that a healthy node has one of this member's containers too.
// Commands that name such a container are refused as ambiguous.
func (m *member) warnOfClone(container *view.Container) {
	if m.warnedOfClone {
		return
	}
	for _, other := range m.cluster.Containers.Inventory.WithID(container.ID) {
		if other.Engine != m.engine && other.Engine.Healthy() {
			m.warnedOfClone = true
			m.cluster.config.Log.Warnf("Nodes %s and %s both have container %s: if one is a clone, "+
				"remove the containers that it was cloned with", m.engine.Name(), other.Engine.Name(), container.Name)
		}
	}
}

func (m *member) ImagesChanged(was, is []*view.Image) {
	m.saved.Record(view.Snapshot{Images: append([]*view.Image{}, is...)}) // A nil list would mean no change.
	m.cluster.Images.Catalog.Index.Replace(was, is)
	m.cluster.ledger.SetImages(m.engine.ID, placement.DescribeImages(is))
}

func (m *member) ResourcesChanged(kind engine.Kind, was, is []*view.Resource) {
	m.saved.Record(view.Snapshot{Resources: map[engine.Kind][]*view.Resource{kind: is}})
	m.cluster.homes[kind].Replace(was, is)
}

func (m *member) Event(event *view.Event) {
	c := m.cluster
	// A made-up event would let a container that was lost with its engine pass for one that a user has removed.
	if !event.MadeUp && c.Runs.Observe(m.engine, event) {
		c.wakeRescheduler()
	}
	// A register is asked before the mover, or it would go on waiting for an echo that the mover has absorbed.
	register := c.homes[engine.Kind(event.Type)]
	hidden := c.Networks.Absorb(event) || register != nil && register.Absorb(m.engine, event) ||
		c.Mover.Absorb(m.engine, event)
	for _, told := range c.restarts.Tell(m.engine, event, hidden) {
		c.Events.Append(eventlog.FromEngine(m.engine, told.WithImageID(c.Images.Catalog.PublicID)))
	}
}
