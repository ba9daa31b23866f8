package networks

import (
	"sync"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// echoes is how many of the swarm's latest events are remembered, to tell each one once.
const echoes = 256

// toldEvents are the events of the swarm that clients have had. Each of its managers reports each.
type toldEvents struct {
	mu     sync.Mutex
	latest [echoes]string
	next   int
}

func (t *toldEvents) isNew(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, told := range t.latest {
		if told == key {
			return false
		}
	}
	t.latest[t.next], t.next = key, (t.next+1)%echoes
	return true
}

// Absorb reports whether an event is the fabric's own affair, and not for clients. An
// overlay network is created once and removed once, however many nodes come to have it.
func (s *Service) Absorb(event *engine.Event) bool {
	if s.Fabric != nil && event.Scope == "swarm" {
		s.Fabric.NoteChange()
	}
	lifecycle := event.Action == events.ActionCreate || event.Action == events.ActionDestroy || event.Action == events.ActionRemove
	switch attributes := event.Actor.Attributes; {
	case s.Fabric == nil:
		return false
	case event.Type == events.NetworkEventType && engine.IsFabricNetwork(attributes["name"]):
		return true
	case event.Scope == "swarm" && engine.IsPredefinedNetwork(attributes["name"]): // a new swarm lists these too
		return true
	case event.Scope == "swarm":
		return event.Type != events.NetworkEventType || !lifecycle || !s.told.isNew(string(event.Action)+" "+event.Actor.ID)
	default:
		return event.Type == events.NetworkEventType && lifecycle && attributes["type"] == overlayDriver
	}
}
