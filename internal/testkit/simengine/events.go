package simengine

import (
	"maps"
	"net/http"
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

// An eventLog keeps the latest events, and passes new ones to the open streams.
type eventLog struct {
	mu    *lock
	clock *clock

	history     []*events.Message
	subscribers map[chan *events.Message]struct{}
	dropping    bool // see [Engine.DropEvents]
}

func (l *eventLog) emit(kind events.Type, action events.Action, id string, attrs attributes) {
	if l.dropping {
		return
	}
	now := l.clock.tick()
	event := &events.Message{
		Type: kind, Action: action, Actor: events.Actor{ID: id, Attributes: attrs},
		Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
	}
	if len(l.history) == historyLength {
		l.history = l.history[1:]
	}
	l.history = append(l.history, event)
	for subscriber := range l.subscribers {
		select {
		case subscriber <- event:
		default:
		}
	}
}

func (l *eventLog) emitContainer(ctr *storedContainer, action events.Action, extra attributes) {
	attrs := attributes{}
	maps.Copy(attrs, ctr.config.Labels)
	maps.Copy(attrs, extra)
	attrs["name"], attrs["image"] = ctr.name, ctr.config.Image
	l.emit(events.ContainerEventType, action, ctr.id, attrs)
}

func (l *eventLog) stream(c *call) error {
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
	l.mu.do(func() {
		if !since.IsZero() || !until.IsZero() {
			for _, event := range l.history {
				live <- event
			}
		}
		l.subscribers[live] = struct{}{}
	})
	defer l.mu.do(func() { delete(l.subscribers, live) })

	deliver := func(event *events.Message) {
		at := time.Unix(0, event.TimeNano)
		inWindow := !at.Before(since) && (until.IsZero() || !at.After(until))
		if inWindow && matchesEvent(args, event) && c.faults.awaitResume(c) {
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
		(args.ExactMatch("event", verb) || args.ExactMatch("event", string(event.Action))) &&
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
