package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

var errNoAnswerYet = errors.New("it has not answered since this manager started")

// A Snapshot is the mirror of an engine, or the part of it that has changed. It encodes as JSON.
type Snapshot struct {
	// Time is when the mirror last changed, on the engine's clock, so that the snapshots of
	// different managers can be compared.
	Time time.Time
	Info *Info `json:",omitzero"`
	// Containers are by ID. In a change, nil stands for one that was removed.
	Containers map[string]*Container `json:",omitzero"`
	// Images, and each kind of Resources, are whole lists. In a change, a nil list is as it was.
	Images    []*Image             `json:",omitzero"`
	Resources map[Kind][]*Resource `json:",omitzero"`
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

// Snapshot returns the whole mirror, unless Run has ended.
func (e *Engine) Snapshot() (snapshot Snapshot, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Snapshot{
		Time: e.changedAt, Info: new(e.Status().Info), Containers: maps.Clone(e.containers), Images: e.Images(),
		Resources: map[Kind][]*Resource{Volume: e.Resources(Volume), Network: e.Resources(Network)},
	}, !e.cleared()
}

// ChangedAt returns the Time that a snapshot would have now. It is zero while the engine is Pending.
func (e *Engine) ChangedAt() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Status().State == Pending {
		return time.Time{}
	}
	return e.changedAt
}

// noteChange is called for each change to the mirror. A reading that is half done does not make
// it newer, or else an old view could replace another manager's better one. The caller holds e.mu.
func (e *Engine) noteChange() {
	if s := e.Status(); s.State == Healthy {
		e.changedAt = s.theirNow()
	}
}

// noteLoad is called when the engine has been read in full.
func (e *Engine) noteLoad() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.changedAt = e.Status().theirNow()
	e.wasRead.Store(true)
}

// WasRead reports whether this process has read the engine in full. If not, the mirror is
// empty, incomplete or restored.
func (e *Engine) WasRead() bool { return e.wasRead.Load() }

// Loading reports whether the engine has answered, and is being read in full just now.
func (e *Engine) Loading() bool { return e.connected.Load() && !e.Healthy() }

// Restore makes an engine that is not Healthy an Unhealthy one that holds what a decoded
// snapshot says. The engine takes the snapshot's contents for its own.
func (e *Engine) Restore(snapshot Snapshot) error {
	if !snapshot.isWhole() {
		return errors.New("the view is incomplete")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Healthy() || e.cleared() {
		return nil
	}
	if e.Loading() { // a reading that is half done would not notice which of these containers are gone
		e.endSession(errMoved)
		signal(e.moved)
	}
	e.replaceMirror(snapshot)
	return nil
}

// isWhole checks what the rest of the package relies on without looking.
func (s Snapshot) isWhole() bool {
	for id, c := range s.Containers {
		if c != nil && (c.ID != id || !IsID(id) || !strings.HasSuffix(c.Summary, "}")) {
			return false
		}
	}
	return s.Info != nil && (s.Info.OwnLabels == nil || len(s.Info.Platforms) > 0) &&
		!slices.ContainsFunc(s.Images, func(image *Image) bool { return image == nil || image.Content == nil }) &&
		!slices.Contains(s.Resources[Volume], nil) && !slices.Contains(s.Resources[Network], nil)
}

// replaceMirror leaves the engine Unhealthy. The caller holds e.mu.
func (e *Engine) replaceMirror(with Snapshot) {
	e.updateStatus(func(s *Status) {
		name := cmp.Or(s.Name, with.Info.Name)
		s.Info = *with.Info
		s.Name = name
		e.applyAmendment(s)
	})
	for kind, collection := range e.resources {
		for _, resource := range with.Resources[kind] {
			resource.Engine = e
		}
		collection.restore(with.Resources[kind])
	}
	replacement := &read{began: e.reads.now()}
	for id := range e.containers {
		if with.Containers[id] == nil {
			e.apply(replacement, id, nil)
		}
	}
	for id, container := range with.Containers {
		if container != nil {
			container.Engine = e
			e.apply(replacement, id, container)
		}
	}
	for _, image := range with.Images {
		image.Engine = e
	}
	e.images.restore(with.Images)
	e.changedAt = with.Time
	e.updateStatus(func(s *Status) { s.State, s.Err = Unhealthy, cmp.Or(s.Err, errNoAnswerYet) })
}

// vacate empties the mirror of an engine that counts as another node.
func (e *Engine) vacate() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.Status(); !s.Duplicate {
		e.replaceMirror(Snapshot{Time: s.theirNow(), Info: &Info{Duplicate: true}})
	}
	clear(e.untold)
}
