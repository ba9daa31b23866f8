package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const maxNameLength = 253

// A node's name is part of references, expressions and log lines.
var unfitForName = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)

// member is the [engine.Owner] of one engine: it admits and names the node, and
// carries the engine's changes to the cluster's views.
type member struct {
	cluster *Cluster
	engine  *engine.Engine
	view    *saved.File
	entry   discovery.Entry // zero while the node is absent; Cluster.membersMu guards it

	warnedOfTwin bool
	// returning is set for a node that has belonged before its present connection.
	returning atomic.Bool
	// newcomer is set for a node that this process has admitted.
	newcomer atomic.Bool
	// guessedName is set while its name is not from the store.
	guessedName atomic.Bool

	stop    context.CancelFunc
	stopped chan struct{}
}

func (m *member) Name(ctx context.Context, hostname string) (string, error) {
	wish := cmp.Or(unfitForName.ReplaceAllString(hostname[:min(len(hostname), maxNameLength)], "-"), "node")
	status := m.engine.Status()
	if _, known := m.cluster.config.Store.Node(m.engine.ID); !known && m.cluster.config.Store.Term() != nil {
		m.newcomer.Store(true)
		m.cluster.sight.setBlank(m.engine, false) // it has none of the cluster's names
	}
	recorded, err := m.cluster.config.Store.RegisterNode(ctx, store.Node{ID: m.engine.ID, Name: wish, Addr: status.Addr})
	if errors.Is(err, store.ErrNotPrimary) {
		return m.nameFromPrimary(ctx, wish)
	}
	if err != nil {
		return "", fmt.Errorf("record the node: %w", err)
	}
	if recorded.Name != wish && recorded.Name != status.Name {
		m.cluster.config.Log.Warnf("Another node is named %s, so the one at %s is named %s", wish, status.Addr, recorded.Name)
	}
	return recorded.Name, nil
}

// nameFromPrimary waits for the primary to name the node. Without a primary, a guess lets
// users reach the node's containers.
func (m *member) nameFromPrimary(ctx context.Context, wish string) (string, error) {
	const patience = 3 * time.Second
	shared := m.cluster.config.Store
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var known store.Node
	named := func() (ok bool) {
		known, ok = shared.Node(m.engine.ID)
		return ok
	}
	if shared.Await(waiting, func() bool { return named() || shared.Term() != nil }) == nil {
		if known.Name == "" {
			return m.Name(ctx, wish)
		}
		return known.Name, nil
	}
	if primary, _ := m.cluster.AwaitPrimary(ctx, 0); primary != "" {
		return "", errors.New("the primary manager has not admitted it yet")
	}
	m.guessedName.Store(true)
	return wish, nil
}

func (m *member) StatusChanged(was, is *engine.Status) {
	c := m.cluster
	m.saveStatus(was, is)
	if is.CPUs > 0 || was.CPUs > 0 { // the engine has told of itself
		c.ledger.describe(m.engine, is, c.config.Overcommit)
	}
	if is.Labels[label.GPUs] != was.Labels[label.GPUs] {
		if _, err := gpusOf(is.Labels); err != nil {
			c.config.Log.WithError(err).Warnf("Node %s is taken to have no GPU, as its label %s is wrong", is.Name, label.GPUs)
		}
	}
	c.logTrouble(was, is)
	if was.State != is.State {
		c.tellGateway(m.engine)
	}
	if was.State != engine.Healthy && is.State == engine.Healthy {
		m.returning.Store(true)
		c.reviewHomes(m.engine.ID)
		c.wakeRescheduler()
	}
	switch {
	case errors.Is(is.Err, engine.ErrStopped), errors.Is(is.Err, errNotSeen):
	case was.State == engine.Pending && is.State == engine.Healthy:
		c.config.Log.Infof("Registered Engine %s at %s", is.Name, is.Addr)
		c.events.Append(eventlog.AboutNode(m.engine, eventlog.NodeConnected))
	case was.State == engine.Unhealthy && is.State == engine.Healthy:
		c.config.Log.Infof("Engine %s is healthy again", is.Name)
		c.events.Append(eventlog.AboutNode(m.engine, eventlog.NodeReconnected))
	case was.State == engine.Healthy && is.State == engine.Unhealthy:
		c.config.Log.WithError(is.Err).Warnf("Engine %s is unhealthy", is.Name)
		c.events.Append(eventlog.AboutNode(m.engine, eventlog.NodeDisconnected))
	case !m.engine.WasRead() && is.Err != nil && (was.Err == nil || errors.Is(was.Err, errNotSeen)):
		c.config.Log.WithError(is.Err).Warnf("Cannot use the engine at %s", is.Addr)
	}
}

// saveStatus has the view saved from when it is whole until the engine, which is then
// emptied, is no longer watched.
func (m *member) saveStatus(was, is *engine.Status) {
	switch {
	case errors.Is(is.Err, engine.ErrStopped):
		m.view.Close()
	case was.State != engine.Pending:
	// A newcomer that cannot be read has none of the cluster's names, after a restart as before.
	case is.State != engine.Pending, is.Err != nil && m.newcomer.Load():
		m.cluster.sight.setBlank(m.engine, false)
		m.view.Begin()
	case errors.Is(is.Err, agent.ErrNotDocker): // an earlier release may have admitted it
		m.cluster.sight.setBlank(m.engine, false)
	}
	if was.State != is.State || !reflect.DeepEqual(was.Info, is.Info) {
		m.view.Record(engine.Snapshot{Info: &is.Info})
	}
}

// ContainerChanged tells the inventory first: until the ledger drops a claim,
// the name must be found in one or the other.
func (m *member) ContainerChanged(was, is *engine.Container) {
	m.view.Record(engine.Snapshot{Containers: map[string]*engine.Container{cmp.Or(is, was).ID: is}})
	listed := is
	switch {
	case is == nil:
		m.cluster.decisions.Remove(was.ID)
	case m.cluster.hidden.all()[is.ID]:
		listed = nil
	case was == nil && !m.cluster.config.Store.IsLeftover(is.ID):
		m.warnOfTwin(is)
		m.noteLatecomer(is)
	case was != nil && was.Name != is.Name:
		m.noteLateRename(is)
	}
	m.cluster.containers.Replace(was, listed)
	m.cluster.gateway.Set(m.engine, cmp.Or(is, was).ID, listed)
	m.cluster.ledger.replace(m.engine, was, is)
}

func (m *member) ImagesChanged(was, is []*engine.Image) {
	m.view.Record(engine.Snapshot{Images: append([]*engine.Image{}, is...)}) // nil would mean no change
	m.cluster.images.Replace(was, is)
	m.cluster.ledger.setImages(m.engine, is)
}

func (m *member) ResourcesChanged(kind engine.Kind, was, is []*engine.Resource) {
	m.view.Record(engine.Snapshot{Resources: map[engine.Kind][]*engine.Resource{kind: is}})
	m.cluster.homes[kind].Replace(was, is)
}

func (m *member) Event(event *engine.Event) {
	// The witness would take a container that was lost with its engine for one that a user has removed.
	if !event.MadeUp && m.cluster.witness.Hear(m.engine, event) {
		m.cluster.wakeRescheduler()
	}
	if m.cluster.networks.Absorb(event) {
		return
	}
	if register := m.cluster.homes[engine.Kind(event.Type)]; register == nil || !register.Absorb(m.engine, event) {
		m.cluster.events.Append(eventlog.FromEngine(m.engine, event))
	}
}
