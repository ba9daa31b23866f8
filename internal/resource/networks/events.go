package networks

import (
	"slices"
	"sync"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// recentEvents remembers the latest swarm events that were passed to clients. Every manager of the swarm
// reports each event, and clients must get it only once. The zero value is ready for use.
type recentEvents struct {
	mu   sync.Mutex
	keys [256]string // a ring
	next int
}

// add reports whether the event is new.
func (r *recentEvents) add(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.keys[:], key) {
		return false
	}
	r.keys[r.next], r.next = key, (r.next+1)%len(r.keys)
	return true
}

// Absorb reports whether an event is internal to the fabric and must be kept from clients. They see an overlay
// network created once and removed once, however many nodes join it.
func (s *Service) Absorb(event *view.Event) bool {
	if s.Fabric != nil && event.Scope == "swarm" {
		s.Fabric.NoteChange()
	}
	lifecycle := event.Type == events.NetworkEventType &&
		(event.Action == events.ActionCreate || event.Action == events.ActionDestroy || event.Action == events.ActionRemove)
	switch attributes := event.Actor.Attributes; {
	case s.Fabric == nil:
		return false
	case event.Type == events.NetworkEventType && engine.IsFabricNetwork(attributes["name"]):
		return true
	case event.Scope == "swarm" && engine.IsPredefinedNetwork(attributes["name"]): // A new swarm reports these too.
		return true
	case event.Scope == "swarm":
		return !lifecycle || !s.events.add(string(event.Action)+" "+event.Actor.ID)
	default:
		return lifecycle && attributes["type"] == overlayDriver
	}
}
