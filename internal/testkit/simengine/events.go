package simengine

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	timetypes "github.com/docker/docker/api/types/time"
)

// A real engine's limits: what it can replay, and how far a listener may lag before it loses events.
const (
	historyLength  = 256
	listenerBuffer = 1024
)

type attributes = map[string]string

func (e *Engine) emit(kind events.Type, action events.Action, id string, attrs attributes) {
	if e.faults.dropEvents {
		return
	}
	now := e.tick()
	event := &events.Message{
		Type: kind, Action: action, Actor: events.Actor{ID: id, Attributes: attrs},
		Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
	}
	if len(e.history) == historyLength {
		e.history = e.history[1:]
	}
	e.history = append(e.history, event)
	for subscriber := range e.subscribers {
		select {
		case subscriber <- event:
		default:
		}
	}
}

func (e *Engine) emitContainer(b *box, action events.Action, extra attributes) {
	attrs := attributes{}
	maps.Copy(attrs, b.config.Labels)
	maps.Copy(attrs, extra)
	attrs["name"], attrs["image"] = b.name, b.config.Image
	e.emit(events.ContainerEventType, action, b.id, attrs)
}

func (e *Engine) streamEvents(c *call) error {
	args, err := filters.FromJSON(c.query.Get("filters"))
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	since, err := parseTimestamp(c.query.Get("since"))
	if err != nil {
		return err
	}
	until, err := parseTimestamp(c.query.Get("until"))
	if err != nil {
		return err
	}
	if !until.IsZero() && until.Before(since) {
		return refuse(http.StatusBadRequest, "`since` time (%s) cannot be after `until` time (%s)",
			c.query.Get("since"), c.query.Get("until"))
	}

	live := make(chan *events.Message, listenerBuffer)
	e.locked(func() {
		if !since.IsZero() || !until.IsZero() {
			for _, event := range e.history {
				live <- event
			}
		}
		e.subscribers[live] = struct{}{}
	})
	defer e.locked(func() { delete(e.subscribers, live) })

	deliver := func(event *events.Message) {
		at := time.Unix(0, event.TimeNano)
		if !at.Before(since) && (until.IsZero() || !at.After(until)) && matchesEvent(args, event) && e.awaitResume(c) {
			c.send(forClient(c, event))
		}
	}
	var end <-chan time.Time
	if !until.IsZero() {
		end = time.After(time.Until(until))
	}
	c.beginStream(jsonType)
	for {
		select {
		case event := <-live:
			deliver(event)
		case <-end:
			for range len(live) {
				deliver(<-live)
			}
			return nil
		case <-c.ctx.Done():
			return nil
		}
	}
}

// parseTimestamp gives the zero time for an absent parameter.
func parseTimestamp(value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	seconds, nanoseconds, err := timetypes.ParseTimestamps(value, 0)
	if err != nil {
		return time.Time{}, refuse(http.StatusBadRequest, "%v", err)
	}
	return time.Unix(seconds, nanoseconds), nil
}

func matchesEvent(args filters.Args, event *events.Message) bool {
	actor := event.Actor
	for _, kind := range []string{"container", "volume", "network"} {
		if !args.FuzzyMatch(kind, actor.ID) && !args.FuzzyMatch(kind, actor.Attributes["name"]) {
			return false
		}
	}
	verb, _, _ := strings.Cut(string(event.Action), ":")
	return args.ExactMatch("type", string(event.Type)) &&
		slices.ContainsFunc([]string{verb, string(event.Action)}, func(a string) bool { return args.ExactMatch("event", a) }) &&
		args.MatchKVList("label", actor.Attributes)
}

// eventBefore152 has the fields that API 1.52 dropped.
type eventBefore152 struct {
	Status events.Action `json:"status,omitempty"`
	ID     string        `json:"id,omitempty"`
	From   string        `json:"from,omitempty"`
	*events.Message
}

func forClient(c *call, event *events.Message) eventBefore152 {
	sent := eventBefore152{Message: event}
	if c.before("1.52") && (event.Type == events.ContainerEventType || event.Type == events.ImageEventType) {
		sent.Status, sent.ID, sent.From = event.Action, event.Actor.ID, event.Actor.Attributes["image"]
	}
	return sent
}
