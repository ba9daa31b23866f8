package reschedule

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sirupsen/logrus"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const (
	// rememberedEnds need only cover the ends that no primary has recorded yet.
	rememberedEnds = 16384
	// closesAPIFirst is the API of Engine 24. An older one goes on answering on the connections
	// that it has while it shuts down.
	closesAPIFirst = "1.43"
	// endPatience is how long an engine must outlive a container that has ended for no known
	// cause. A host that goes down kills its containers too, and those should move.
	endPatience = 3 * time.Second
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
	// Watched is set if the manager has reached the node since it last started. Otherwise it
	// cannot know what happened there last.
	Watched bool `json:"watched,omitempty"`
}

// merge combines sightings, of which some may be of earlier runs.
func merge(sightings ...Sighting) Sighting {
	latest := Sighting{Started: slices.MaxFunc(sightings, func(a, b Sighting) int { return a.Started.Compare(b.Started) }).Started}
	for _, s := range sightings {
		latest.Removed, latest.Watched = latest.Removed || s.Removed, latest.Watched || s.Watched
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

// A Witness knows how tasks have ended. Every manager has one, since the primary may be the
// one that did not hear, or there may be none at the time. It is safe for concurrent use.
type Witness struct {
	store   *store.Store
	engines *roster.Roster
	file    string
	log     logrus.FieldLogger
	unsaved atomic.Bool

	mu    sync.Mutex
	heard *simplelru.LRU[subject, heard]
}

// subject includes the node, so that one node cannot speak for another's container.
type subject struct {
	NodeID      string `json:"node"`
	ContainerID string `json:"container"`
}

// heard is what a manager has learnt of a container since its last start.
type heard struct {
	Sighting
	// explained is set if the engine has given a cause for an end: a signal that it was
	// asked to send, or a lack of memory.
	explained bool
}

// NewWitness returns a witness that knows what an earlier one has saved in file.
func NewWitness(store *store.Store, engines *roster.Roster, file string, log logrus.FieldLogger) *Witness {
	cache, _ := simplelru.NewLRU[subject, heard](rememberedEnds, nil) // fails only for a size below 1
	w := &Witness{store: store, engines: engines, file: file, log: log, heard: cache}
	if err := w.load(); err != nil {
		log.WithError(err).Warnf("Ignoring %s, so only the saved views tell which containers ended before this start", file)
	}
	return w
}

// storeMayLag reports whether any container may be a task. A manager without a quorum lacks
// what was written while it was away.
func (w *Witness) storeMayLag() bool {
	primary, _ := w.store.Primary()
	return primary == ""
}

// Hear takes an engine's event, and reports whether it tells of a task's end. It does not block.
func (w *Witness) Hear(e *engine.Engine, event *engine.Event) (ended bool) {
	if event.Type != events.ContainerEventType {
		return false
	}
	task, covered := w.store.TaskIn(event.Actor.ID)
	if !covered && !w.storeMayLag() {
		return false
	}
	about, fenced := subject{e.ID, event.Actor.ID}, event.Actor.Attributes[label.Fence] == "true"
	switch event.Action {
	case events.ActionStart:
		w.note(about, func(h *heard) { *h = heard{} })
	case events.ActionKill: // a fence sends SIGKILL and nothing else
		w.note(about, func(h *heard) { h.explained = !fenced || event.Actor.Attributes["signal"] != "9" })
	case events.ActionOOM:
		w.note(about, func(h *heard) { h.explained = true })
	case events.ActionStop: // it follows the end, for which it may have sent SIGKILL like a fence
		w.note(about, func(h *heard) {
			if !h.explained {
				h.explained = true
				go w.confirm(e, about)
			}
		})
	case events.ActionDie:
		code, err := strconv.Atoi(event.Actor.Attributes["exitCode"])
		w.note(about, func(h *heard) {
			switch {
			case h.explained: // an engine that shuts down signals its containers, and a server may answer with 0
				go w.confirm(e, about)
			case covered && err == nil && !bySignal(code) && !restarts(task, code):
				h.Ended, h.Final = time.Unix(0, event.TimeNano).Add(e.Status().ClockLag), true
			case !fenced: // only the primary can ask whether it was the fence
				time.AfterFunc(endPatience, func() { w.confirm(e, about) })
			}
		})
		return true
	case events.ActionDestroy:
		w.note(about, func(h *heard) { h.Removed = true })
		return true
	}
	return false
}

// note edits what is known of a container, and has that saved if it matters.
func (w *Witness) note(about subject, edit func(*heard)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h, _ := w.heard.Get(about)
	was := h.Sighting
	edit(&h)
	w.heard.Add(about, h)
	if h.Sighting != was {
		w.unsaved.Store(true)
	}
}

// confirm takes a container's end as final if its engine has outlived it.
func (w *Witness) confirm(e *engine.Engine, about subject) {
	c := e.Container(about.ContainerID)
	if c == nil || !hasTimedEnd(c) || checkStaysUp(context.Background(), e) != nil {
		return
	}
	w.note(about, func(h *heard) { h.Ended, h.Final = later(h.Ended, endOf(c)), true })
}

// checkStaysUp fails for an engine that is shutting down, since that takes no new connection.
func checkStaysUp(ctx context.Context, e *engine.Engine) error {
	ctx, cancel := context.WithTimeout(ctx, endPatience)
	defer cancel()
	answer, err := e.Hijack(ctx, engine.Call{Path: "/_ping", Header: http.Header{"Connection": {"close"}}})
	if err != nil {
		return err
	}
	defer answer.Close()
	if answer.Response.StatusCode != http.StatusOK {
		return errors.New("its engine answers a ping with " + answer.Response.Status)
	}
	return nil
}

// Sight returns what this manager knows of a container, from its events and from the last view
// of its node.
func (w *Witness) Sight(nodeID, containerID string) Sighting {
	w.mu.Lock()
	h, _ := w.heard.Peek(subject{nodeID, containerID})
	w.mu.Unlock()
	var c *engine.Container
	if e := w.engines.ByID(nodeID); e != nil {
		c, h.Watched = e.Container(containerID), e.WasRead()
	}
	if c == nil {
		return h.Sighting
	}
	viewed := Sighting{Started: c.State.StartedAt, Watched: h.Watched}
	switch {
	case c.State.Status == container.StateRestarting: // by a policy that the record may lack
		return viewed
	case hasTimedEnd(c):
		// A recent engine closes its API before it stops its containers, so an end that could be
		// read from it was not part of a shutdown. Only a signal from elsewhere leaves a doubt.
		viewed.Ended = endOf(c)
		viewed.Final = c.Engine.Status().API.Has(closesAPIFirst) && (h.explained || !bySignal(c.State.ExitCode))
	}
	return merge(viewed, h.Sighting)
}

// hasTimedEnd reports whether a container has ended, and the view says when. After a failed
// inspect only the status is new.
func hasTimedEnd(c *engine.Container) bool {
	return c.State.Ended() && (c.Inspected() || c.State.FinishedAt.After(c.State.StartedAt))
}

// endOf returns when a container's last run ended. Engines may date a very short run's end
// before its start.
func endOf(c *engine.Container) time.Time {
	return later(c.State.FinishedAt, c.State.StartedAt.Add(time.Nanosecond))
}

// bySignal reports whether an exit code is that of SIGKILL or SIGTERM.
func bySignal(code int) bool { return code == 137 || code == 143 }

// restarts reports whether a task's engine starts it again after it has exited by itself.
func restarts(task store.Task, code int) bool {
	policy := gjson.Get(task.Request, "HostConfig.RestartPolicy.Name").Str
	return policy == "always" || policy == "unless-stopped" || policy == "on-failure" && code != 0
}
