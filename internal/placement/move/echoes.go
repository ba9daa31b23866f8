package move

import (
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/view"
)

// rememberedEchoes is more containers than can move while one event is on its way.
const rememberedEchoes = 4096

// echoActions are the events that a move causes on a container.
var echoActions = []events.Action{
	events.ActionUpdate, events.ActionExport, events.ActionExtractToDir, events.ActionArchivePath,
	events.ActionMount, events.ActionUnmount, events.ActionDestroy,
}

// echoes knows in which periods the events of a container or a volume may be a move's own.
type echoes struct {
	ends *lru.Cache[string, time.Time] // by the engine's ID or the volume's name; zero while the period lasts
}

func newEchoes() *echoes {
	ends, _ := lru.New[string, time.Time](rememberedEchoes) // fails only for a size below 1
	return &echoes{ends}
}

// expect begins a period. An engine sends an event before it answers the call that caused it, so the event has arrived
// when the period ends, though it may not have been passed on yet.
func (e *echoes) expect(id string) (end func()) {
	e.ends.Add(id, time.Time{})
	return func() { e.ends.Add(id, time.Now()) }
}

// covers reports whether an event has arrived in a period.
func (e *echoes) covers(id string, event *view.Event) bool {
	end, expected := e.ends.Peek(id)
	return expected && (end.IsZero() || event.Received.Before(end))
}

// Absorb reports whether an event must be kept from clients, who are to see one container whatever its copies do.
func (m *Mover) Absorb(e *view.Engine, event *view.Event) bool {
	if event.Type == events.VolumeEventType && event.Action == events.ActionCreate {
		return m.echoes.covers(event.Actor.ID, event) // Engine 20 announces a volume anew for each container that has it.
	}
	id := event.Actor.Attributes["container"]
	if event.Type == events.ContainerEventType {
		id = event.Actor.ID
	}
	if id == "" {
		return false
	}
	if slices.Contains(echoActions, event.Action) && m.echoes.covers(id, event) {
		return true
	}
	public := e.Mirror.IDs.Public(id)
	if event.Action == events.ActionCreate && public != id {
		return true
	}
	known := m.Containers.Known(public)
	return len(known) > 0 && !slices.ContainsFunc(known, func(c *view.Container) bool { return c.ID == id })
}
