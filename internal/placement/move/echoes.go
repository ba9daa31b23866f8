package move

import (
	"cmp"
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// rememberedEchoes is more containers than can move while one event is on its way.
const rememberedEchoes = 4096

// echoActions are the events that a move causes on a container.
var echoActions = []events.Action{
	events.ActionUpdate, events.ActionExport, events.ActionExtractToDir, events.ActionArchivePath,
	events.ActionMount, events.ActionUnmount, events.ActionDestroy,
}

// echoes knows in which periods the events of a container may be a move's own.
type echoes struct {
	ends *lru.Cache[string, time.Time] // by the engine's ID; zero while the period lasts
	// updates are counted, since a move that is undone ends with one, whose event may arrive after any period.
	updates homes.Echoes
}

func newEchoes() *echoes {
	ends, _ := lru.New[string, time.Time](rememberedEchoes) // fails only for a size below 1
	return &echoes{ends: ends}
}

// expect begins a period. An engine sends an event before it answers the call that caused it, so the event has arrived
// a few calls later, though it may not have been passed on yet.
func (e *echoes) expect(id string) (end func()) {
	e.ends.Add(id, time.Time{})
	return func() { e.ends.Add(id, time.Now()) }
}

// Absorb reports whether an event must be kept from clients, who are to see one container whatever its copies do.
// It is called with the lock of the mirror of e held.
func (m *Mover) Absorb(e *view.Engine, event *view.Event) bool {
	comesOrGoes := event.Action == events.ActionCreate || event.Action == events.ActionDestroy
	if event.Type == events.VolumeEventType && comesOrGoes {
		return m.isAboutTwin(e, event.Actor.ID)
	}
	id := event.Actor.Attributes["container"]
	if event.Type == events.ContainerEventType {
		id = event.Actor.ID
	}
	if id == "" {
		return false
	}
	if m.echoes.updates.Absorb(e, event) || slices.Contains(echoActions, event.Action) && m.isEcho(id, event) ||
		m.isAboutDiscarded(e, event) {
		return true
	}
	public := e.Mirror.IDs.Public(id)
	if event.Action == events.ActionCreate && public != id {
		return true
	}
	known := m.Containers.Known(public)
	return len(known) > 0 && !slices.ContainsFunc(known, func(c *view.Container) bool { return c.ID == id })
}

// isEcho reports whether a container was being moved when an event happened.
func (m *Mover) isEcho(id string, event *view.Event) bool {
	if end, ours := m.echoes.ends.Peek(id); ours && (end.IsZero() || event.Precedes(end)) {
		return true
	}
	// A late call or another manager's has only the record to show. A replica's events count, as it may be elected.
	// On the primary, a removal that it has not expected is a client's.
	record := cmp.Or(m.Store.Homes.Get(store.ContainerKind, id).Move, m.Hidden.MoveOf(id))
	return m.isActive(record) && (event.Action != events.ActionDestroy || m.Store.Raft.Term() == nil)
}

// isActive reports whether there is a move, and neither of its nodes is away. A replica may not know of its commit yet.
func (m *Mover) isActive(record *store.Move) bool {
	return record != nil && isHealthy(m.Engines.ByID(record.From)) && isHealthy(m.Engines.ByID(record.To))
}

// isAboutDiscarded reports whether an event is about the copy of a move that was undone, which the view may never have
// shown.
func (m *Mover) isAboutDiscarded(e *view.Engine, event *view.Event) bool {
	if event.Type != events.ContainerEventType || len(m.Containers.WithID(event.Actor.ID)) > 0 {
		return false
	}
	issued := passport.Key(m.Store.PassportKey()).Read(event.Actor.Attributes[label.Passport], e.ID)
	if issued == nil || issued.Past == nil {
		return false
	}
	past := issued.Past
	record := m.Store.Homes.Get(store.ContainerKind, past.Original).Move
	return record.HiddenOn() == e.ID && record.ID == past.Move || m.Store.Homes.Abandoned(past.Move, past.Original)
}

// isAboutTwin reports whether a volume that e has created or removed is one of the two that a move has. This
// finds the events of calls that another manager has made.
func (m *Mover) isAboutTwin(e *view.Engine, name string) bool {
	if v := volumeOn(e, name); v != nil {
		return v.Labels[label.Move] != ""
	}
	record := m.Volumes.Home(name).Move
	return record.HiddenOn() == e.ID || m.isActive(record)
}
