package engine

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// An engine replays only its last 256 events, and none from before its restart. So what
// the events have said of each container is compared with the mirror, and once a full
// listing has confirmed a difference, the events that account for it are made up.

const (
	// eventGrace is how long after a listing the events of what it found may still arrive.
	eventGrace = 2 * time.Second
	// unknownExitCode is what an engine itself reports of a container whose end it has missed.
	unknownExitCode = 255

	healthPrefix = string(events.ActionHealthStatus) + ": "
)

// outline is as much of a container's state as events tell.
type outline struct {
	exists, running, paused bool
	name                    string
	health                  container.HealthStatus // empty unless it is running and has a verdict
	// run is a time within its latest run, in nanoseconds on the engine's clock.
	run int64
}

func outlineOf(c *Container) outline {
	if c == nil {
		return outline{}
	}
	o := outline{exists: true, name: c.Name, paused: c.State.Status == container.StatePaused, run: c.RunStamp}
	o.running = o.paused || c.State.Status == container.StateRunning
	if o.running && c.State.Health != container.Starting {
		o.health = c.State.Health
	}
	return o
}

// after returns the outline once an event has happened, and whether that is one which changes outlines.
func (o outline) after(event *Event) (outline, bool) {
	name := event.Actor.Attributes["name"]
	if !o.exists {
		o.exists, o.name = true, name
	}
	switch action := event.Action; action {
	case events.ActionDestroy:
		return outline{}, true
	case events.ActionCreate:
	case events.ActionRename:
		o.name = name
	case events.ActionStart, events.ActionDie:
		o.running, o.paused, o.health, o.run = action == events.ActionStart, false, "", max(o.run, event.TimeNano)
	case events.ActionPause:
		o.paused, o.health = true, container.Unhealthy // an engine sends no event for that
	case events.ActionUnPause:
		o.paused = false
	default:
		health, isHealth := strings.CutPrefix(string(action), healthPrefix)
		if o.health = health; !isHealth {
			return o, false
		}
	}
	return o, true
}

// stepsTo returns the fewest events that lead from one outline to another.
func (o outline) stepsTo(is outline) (steps []events.Action) {
	switch {
	case !o.exists && is.exists:
		steps = append(steps, events.ActionCreate)
	case is.exists && o.name != is.name:
		steps = append(steps, events.ActionRename)
	}
	if is.run > o.run || is.running && !o.running {
		steps = append(steps, events.ActionStart)
		o.running, o.paused, o.health = true, false, ""
	}
	switch {
	case o.running && !is.running:
		steps = append(steps, events.ActionDie)
	case is.paused && !o.paused:
		steps = append(steps, events.ActionPause)
		o.health = container.Unhealthy
	case is.running && !is.paused && o.paused:
		steps = append(steps, events.ActionUnPause)
	}
	if is.health != "" && is.health != o.health {
		steps = append(steps, events.Action(healthPrefix)+events.Action(is.health))
	}
	if o.exists && !is.exists {
		steps = append(steps, events.ActionDestroy)
	}
	return steps
}

// A discrepancy is a container of which the events have said something else than the
// mirror shows. Most last only until the next event or read.
type discrepancy struct {
	told outline
	// last is the latest reading, and event the latest event. Either describes a container that is gone.
	last  *Container
	event *Event
	// changed is when the mirror last showed another outline.
	changed ticket
}

// listing is the span of a full listing that has succeeded.
type listing struct{ began, ended ticket }

// discrepancyOf returns a container's discrepancy. If it has none, clients know it as it
// is shown. The caller holds e.mu, and passes the result to keepIfUntold.
func (e *Engine) discrepancyOf(id string, shown *Container) discrepancy {
	if d, ok := e.untold[id]; ok {
		return d
	}
	return discrepancy{told: outlineOf(shown), last: shown}
}

// keepIfUntold also keeps what was told of a container that could not be inspected, as the
// mirror lacks the start of its latest run.
func (e *Engine) keepIfUntold(id string, d discrepancy) {
	if c := e.containers[id]; len(d.told.stepsTo(outlineOf(c))) == 0 && (c == nil || c.Inspected()) {
		delete(e.untold, id)
	} else {
		e.untold[id] = d
	}
}

// noteReading is called once the mirror shows a container's change. The caller holds e.mu.
func (e *Engine) noteReading(id string, was, is *Container) {
	if e.Status().State == Pending { // what the first reading finds is no news
		return
	}
	d := e.discrepancyOf(id, was)
	if is != nil {
		d.last = is
	}
	if outlineOf(was) != outlineOf(is) {
		d.changed = e.reads.now()
	}
	e.keepIfUntold(id, d)
}

// noteEvent is called for each event that clients are given. The caller holds e.mu.
func (e *Engine) noteEvent(event *Event) {
	id := event.Actor.ID
	if event.Type != events.ContainerEventType || !IsID(id) {
		return
	}
	d := e.discrepancyOf(id, e.containers[id])
	if told, tells := d.told.after(event); tells {
		d.told, d.event = told, event
		e.keepIfUntold(id, d)
	}
}

// noteListing has the discrepancies that a listing has left looked into.
func (e *Engine) noteListing(began ticket) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.untold) > 0 {
		select {
		case <-e.listed: // this one confirms all that an earlier one did
		default:
		}
		e.listed <- listing{began: began, ended: e.reads.now()}
	}
}

// tellMissed makes up the events that were lost before a listing.
func (e *Engine) tellMissed(confirmed listing) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A container that is gone comes first, as another may have taken its name.
	ids := slices.Collect(maps.Keys(e.untold))
	slices.SortFunc(ids, func(a, b string) int { return e.createdAt(a).Compare(e.createdAt(b)) })
	for _, id := range ids {
		d, c := e.untold[id], e.containers[id]
		mayBeBehind := d.event != nil && d.event.arrival > confirmed.began && (c == nil || c.readAt < d.event.arrival)
		if mayBeBehind || d.changed > confirmed.ended { // in the second case, the event may be on its way
			continue
		}
		for _, action := range d.told.stepsTo(outlineOf(c)) {
			e.owner.Event(e.madeUpEvent(id, action, d))
		}
		delete(e.untold, id)
	}
}

func (e *Engine) createdAt(id string) time.Time {
	if c := e.containers[id]; c != nil {
		return c.Created
	}
	return time.Time{}
}

// madeUpEvent words an event as the engine would have. It has the present time, so that it
// follows all that clients have heard.
func (e *Engine) madeUpEvent(id string, action events.Action, d discrepancy) *Event {
	var attributes map[string]string
	if d.last != nil {
		attributes = merged(maps.Clone(d.last.Labels), map[string]string{"name": d.last.Name, "image": d.last.Image})
	} else {
		attributes = merged(maps.Clone(d.event.Actor.Attributes), map[string]string{"name": d.told.name})
	}
	switch c := e.containers[id]; {
	case action == events.ActionRename:
		attributes["oldName"] = "/" + d.told.name
	case action == events.ActionDie && c != nil && c.Inspected():
		attributes["exitCode"] = strconv.Itoa(c.State.ExitCode)
	case action == events.ActionDie:
		attributes["exitCode"] = strconv.Itoa(unknownExitCode)
	}
	now := e.Status().theirNow()
	if now.Before(e.eventsSince) {
		now = e.eventsSince
	}
	event := &Event{Received: time.Now(), MadeUp: true, Message: events.Message{
		Type: events.ContainerEventType, Action: action, Actor: events.Actor{ID: id, Attributes: attributes},
		Scope: "local", Time: now.Unix(), TimeNano: now.UnixNano(),
	}}
	event.Raw = rawjson.Encode(struct {
		Status events.Action `json:"status"`
		ID     string        `json:"id"`
		From   string        `json:"from"`
		events.Message
	}{action, id, attributes["image"], event.Message})
	event.abridge()
	return event
}
