package reschedule

import (
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/events"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

const (
	// rememberedEnds need only cover the ends that no primary has recorded yet.
	rememberedEnds = 16384
	// closesAPIFirst is the API of Engine 25. An older one may go on answering on the connections
	// that it has while it shuts down.
	closesAPIFirst = "1.44"
)

// A Sighting is what a manager knows of a container's latest run. Managers send it to each other.
type Sighting struct {
	Started time.Time `json:"started,omitzero"`
	// Ended is zero unless the run is over.
	Ended time.Time `json:"ended,omitzero"`
	// Final is set if the container finished or a user stopped it. Any other end may be the
	// doing of its fence or of a failing host, and then the container should run again.
	Final   bool `json:"final,omitempty"`
	Removed bool `json:"removed,omitempty"`
}

// merge combines sightings, of which some may be of earlier runs.
func merge(sightings ...Sighting) Sighting {
	latest := Sighting{Started: slices.MaxFunc(sightings, func(a, b Sighting) int { return a.Started.Compare(b.Started) }).Started}
	for _, s := range sightings {
		latest.Removed = latest.Removed || s.Removed
		if s.Ended.After(latest.Started) {
			latest.Ended, latest.Final = later(latest.Ended, s.Ended), latest.Final || s.Final
		}
	}
	return latest
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A Witness knows how wards have ended. Every manager has one, since the primary may be the
// one that did not hear, or there may be none at the time.
type Witness struct {
	store   *store.Store
	engines *roster.Roster
	heard   *lru.Cache[string, heard] // by container ID
}

// heard is what events have said of a container since its last start.
type heard struct {
	Sighting
	// explained is set if the engine has given a cause for an end: a signal that it was
	// asked to send, or a lack of memory.
	explained bool
}

// NewWitness returns a witness that has heard nothing yet.
func NewWitness(store *store.Store, engines *roster.Roster) *Witness {
	cache, _ := lru.New[string, heard](rememberedEnds) // fails only for a size below 1
	return &Witness{store: store, engines: engines, heard: cache}
}

// Hear takes an engine's event, and reports whether it tells of a ward's end. The events of one
// engine must come one at a time.
func (w *Witness) Hear(e *engine.Engine, event *engine.Event) (ended bool) {
	if event.Type != events.ContainerEventType {
		return false
	}
	ward, covered := w.store.WardIn(event.Actor.ID)
	if !covered || ward.NodeID != e.ID {
		return false
	}
	h, _ := w.heard.Get(ward.ContainerID)
	switch event.Action {
	case events.ActionStart:
		h = heard{}
	case events.ActionKill: // a fence sends SIGKILL and nothing else
		h.explained = !ward.Fenced || event.Actor.Attributes["signal"] != "9"
	case events.ActionStop, events.ActionOOM:
		h.explained = true
	case events.ActionDie:
		// An engine that shuts down signals its containers, and a server may answer that with 0.
		code, err := strconv.Atoi(event.Actor.Attributes["exitCode"])
		if err == nil && !h.explained && !bySignal(code) && !restarts(ward, code) {
			h.Ended, h.Final = time.Unix(0, event.TimeNano).Add(e.Status().ClockLag), true
		}
	case events.ActionDestroy:
		h.Removed = true
	default:
		return false
	}
	w.heard.Add(ward.ContainerID, h)
	return event.Action == events.ActionDie || h.Removed
}

// Sight returns what this manager knows of a ward's container, from its events and from the
// last view of its node.
func (w *Witness) Sight(ward store.Ward) Sighting {
	h, _ := w.heard.Peek(ward.ContainerID)
	var c *engine.Container
	if e := w.engines.ByID(ward.NodeID); e != nil {
		c = e.Container(ward.ContainerID)
	}
	if c == nil {
		return h.Sighting
	}
	viewed := Sighting{Started: c.State.StartedAt}
	timed := c.Inspected() || c.State.FinishedAt.After(c.State.StartedAt) // or else only the status is new
	if c.State.Ended() && timed {
		// A recent engine closes its API before it stops its containers, so an end that could be
		// read from it was not part of a shutdown. Only a signal from elsewhere leaves a doubt.
		viewed.Ended = endOf(c)
		viewed.Final = c.Engine.Status().API.Has(closesAPIFirst) && (h.explained || !bySignal(c.State.ExitCode))
	}
	return merge(viewed, h.Sighting)
}

// endOf returns when a container's last run ended. Engines may date a very short run's end
// before its start.
func endOf(c *engine.Container) time.Time {
	return later(c.State.FinishedAt, c.State.StartedAt.Add(time.Nanosecond))
}

// bySignal reports whether an exit code is that of SIGKILL or SIGTERM.
func bySignal(code int) bool { return code == 137 || code == 143 }

// restarts reports whether a ward's engine starts it again after it has exited by itself.
func restarts(ward store.Ward, code int) bool {
	policy := gjson.Get(ward.Request, "HostConfig.RestartPolicy.Name").Str
	return policy == "always" || policy == "unless-stopped" || policy == "on-failure" && code != 0
}
