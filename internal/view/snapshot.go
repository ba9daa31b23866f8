package view

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
)

var errNoAnswerYet = errors.New("it has not answered since this manager started")

// A Snapshot is the mirror of an engine, or the part of it that has changed. It encodes as JSON.
type Snapshot struct {
	// Time is when the mirror last changed, on the engine's clock, so that the snapshots of
	// different managers can be compared.
	Time time.Time
	Info *engine.Info `json:",omitzero"`
	// Containers are by ID. In a change, nil stands for one that was removed.
	Containers map[string]*Container `json:",omitzero"`
	// Images, and each kind of Resources, are whole lists. In a change, a nil list means that it has not changed.
	Images    []*Image                    `json:",omitzero"`
	Resources map[engine.Kind][]*Resource `json:",omitzero"`
}

// Merge adds a later change to the snapshot.
func (s *Snapshot) Merge(change Snapshot) {
	s.Time, s.Info = change.Time, cmp.Or(change.Info, s.Info)
	s.Containers = merged(s.Containers, change.Containers)
	s.Resources = merged(s.Resources, change.Resources)
	if change.Images != nil {
		s.Images = change.Images
	}
}

func merged[K comparable, V any](into, from map[K]V) map[K]V {
	if into == nil {
		return maps.Clone(from)
	}
	maps.Copy(into, from)
	return into
}

func isObject(text string) bool { return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") }

// isWhole checks the properties of a decoded snapshot that the rest of the package assumes.
func (s Snapshot) isWhole() bool {
	for id, c := range s.Containers {
		if c != nil && (c.ID != id || !engine.IsID(id) || !isObject(c.Summary) || !engine.IsID(c.PublicID())) {
			return false
		}
	}
	return s.Info != nil && (s.Info.OwnLabels == nil || len(s.Info.Platforms) > 0) &&
		!slices.ContainsFunc(s.Images, func(image *Image) bool { return image == nil || image.Content == nil }) &&
		!slices.Contains(s.Resources[engine.Volume], nil) && !slices.Contains(s.Resources[engine.Network], nil)
}

// Snapshot returns the whole mirror. It reports false once the engine's Run has ended, and has emptied the mirror.
func (m *Mirror) Snapshot() (snapshot Snapshot, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Snapshot{
		Time: m.changedAt, Info: new(m.status.Load().Info), Containers: maps.Clone(m.containers), Images: m.Images(),
		Resources: map[engine.Kind][]*Resource{
			engine.Volume: m.Resources(engine.Volume), engine.Network: m.Resources(engine.Network),
		},
	}, !m.closed
}

// Restore fills the mirror from a decoded snapshot, and leaves the engine Unhealthy. It does nothing to a Healthy
// engine. The mirror takes over the snapshot's objects, so the caller must not use them again.
func (e *Engine) Restore(snapshot Snapshot) error {
	if !snapshot.isWhole() {
		return errors.New("the view is incomplete")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Healthy() || e.Mirror.closed {
		return nil
	}
	if e.Loading() { // a load that is half done would not notice which of these containers are gone
		e.Watcher.restartSession()
	}
	e.restore(snapshot)
	return nil
}

// markDuplicate empties the mirror of an engine that is in the cluster as another node.
func (e *Engine) markDuplicate() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.Status(); !s.Duplicate {
		e.restore(Snapshot{Time: s.theirNow(), Info: &engine.Info{Duplicate: true}})
	}
	clear(e.Mirror.feed.untold)
}

// restore replaces the engine's Info and mirror, and leaves it Unhealthy. The caller holds e.mu.
func (e *Engine) restore(with Snapshot) {
	info := *with.Info
	info.Name = cmp.Or(e.Name(), info.Name)
	e.setInfo(info)
	e.Mirror.replace(with)
	e.updateStatus(func(s *Status) { s.State, s.Err = Unhealthy, cmp.Or(s.Err, errNoAnswerYet) })
}

// replace makes the mirror hold the snapshot's objects. The caller holds m.mu.
func (m *Mirror) replace(with Snapshot) {
	for kind, collection := range m.resources {
		for _, resource := range with.Resources[kind] {
			resource.Engine = m.node
		}
		collection.restore(with.Resources[kind])
	}
	replacement := &read{began: m.now()}
	for id := range m.containers {
		if with.Containers[id] == nil {
			m.apply(replacement, id, nil)
		}
	}
	for id, container := range with.Containers {
		if container != nil {
			container.Engine = m.node
			container.prepareSummary(gjson.Result{}, netip.Addr{}) // No port answers for a node that is down.
			m.apply(replacement, id, container)
		}
	}
	for _, image := range with.Images {
		image.Engine = m.node
	}
	m.images.restore(with.Images)
	m.changedAt = with.Time
}
