package view

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// eventGrace is how long after a listing the events of what it found may still arrive.
	eventGrace = 2 * time.Second
	// unknownExitCode is the code that an engine itself reports for a container whose exit it has missed.
	unknownExitCode = 255

	healthPrefix = string(events.ActionHealthStatus) + ": "
)

// A feed passes an engine's events on, and makes up those that were lost.
//
// An engine replays only its last 256 events, and none from before its restart. So the feed compares what the events
// have told of each container with what the mirror shows. Once a full listing has confirmed a difference, the feed
// makes up the events that account for it.
type feed struct {
	*core
	listed chan listing // the latest listing that has left discrepancies; sent to with mu held
	// since is where the event stream resumes, on the engine's clock. Only the current session uses it.
	since time.Time

	// The engine's lock guards the rest.
	shown  map[string]*Container  // the mirror's own map, which the feed only reads
	untold map[string]discrepancy // by container ID
}

// publish passes on events that have come from the engine.
func (f *feed) publish(burst []*Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range burst {
		if next := time.Unix(0, event.TimeNano+1); next.After(f.since) {
			f.since = next
		}
		f.noteEvent(event)
		f.owner.Event(event)
	}
}

// An outline is the part of a container's state that events report.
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

// after returns the outline after an event. It reports false for a kind of event that never changes an outline.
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

// A discrepancy records that the events have told something else about a container than the mirror shows. Most last
// only until the next event or read.
type discrepancy struct {
	told outline
	// last is the latest reading, and event is the latest event. One of them supplies the attributes of made-up events,
	// even after the container is gone.
	last  *Container
	event *Event
	// changed is when the container's outline in the mirror last changed.
	changed tick
}

// listing is the span of a full listing that has succeeded.
type listing struct{ began, ended tick }

// discrepancyOf returns a container's discrepancy. If it has none, the result says that clients know it as shown. The
// caller holds f.mu, and passes the result to keepIfUntold.
func (f *feed) discrepancyOf(id string, shown *Container) discrepancy {
	if d, ok := f.untold[id]; ok {
		return d
	}
	return discrepancy{told: outlineOf(shown), last: shown}
}

// keepIfUntold keeps a discrepancy if events are needed to resolve it, and otherwise drops it. It also keeps that of
// a container whose inspect failed, since the mirror then lacks the start time of its latest run.
func (f *feed) keepIfUntold(id string, d discrepancy) {
	if c := f.shown[id]; len(d.told.stepsTo(outlineOf(c))) == 0 && (c == nil || c.Inspected()) {
		delete(f.untold, id)
	} else {
		f.untold[id] = d
	}
}

// noteReading is called once the mirror shows a container's change. The caller holds f.mu.
func (f *feed) noteReading(id string, was, is *Container) {
	if f.status.Load().State == Pending { // the containers that the first load finds need no events
		return
	}
	d := f.discrepancyOf(id, was)
	if is != nil {
		d.last = is
	}
	if outlineOf(was) != outlineOf(is) {
		d.changed = f.now()
	}
	f.keepIfUntold(id, d)
}

// noteEvent is called for each event that clients are given. The caller holds f.mu.
func (f *feed) noteEvent(event *Event) {
	id := event.Actor.ID
	if event.Type != events.ContainerEventType || !engine.IsID(id) {
		return
	}
	d := f.discrepancyOf(id, f.shown[id])
	if told, tells := d.told.after(event); tells {
		d.told, d.event = told, event
		f.keepIfUntold(id, d)
	}
}

// noteListing tells the session that a full listing has ended. If there are discrepancies, the session calls
// publishMissed after eventGrace.
func (f *feed) noteListing(began tick) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.untold) > 0 {
		drain(f.listed) // this listing confirms all that an earlier one did
		f.listed <- listing{began: began, ended: f.now()}
	}
}

// publishMissed makes up the events that were lost before a listing.
func (f *feed) publishMissed(confirmed listing) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A container that is gone comes first, as another may have taken its name.
	byAge := func(a, b string) int { return f.createdAt(a).Compare(f.createdAt(b)) }
	for _, id := range slices.SortedFunc(maps.Keys(f.untold), byAge) {
		d, c := f.untold[id], f.shown[id]
		mayBeBehind := d.event != nil && d.event.arrival > confirmed.began && (c == nil || c.readAt < d.event.arrival)
		if mayBeBehind || d.changed > confirmed.ended { // the event of a change after the listing may still arrive
			continue
		}
		for _, action := range d.told.stepsTo(outlineOf(c)) {
			f.owner.Event(f.madeUpEvent(id, action, d))
		}
		delete(f.untold, id)
	}
}

func (f *feed) createdAt(id string) time.Time {
	if c := f.shown[id]; c != nil {
		return c.Created
	}
	return time.Time{}
}

// madeUpEvent builds an event as the engine would have sent it. It has the present time, so that it sorts after all
// the events that clients already have.
func (f *feed) madeUpEvent(id string, action events.Action, d discrepancy) *Event {
	var attributes map[string]string
	if d.last != nil {
		attributes = d.last.attributes()
	} else {
		attributes = merged(maps.Clone(d.event.Actor.Attributes), map[string]string{"name": d.told.name})
	}
	switch c := f.shown[id]; {
	case action == events.ActionRename:
		attributes["oldName"] = "/" + d.told.name
	case action == events.ActionDie && c != nil && c.Inspected():
		attributes["exitCode"] = strconv.Itoa(c.State.ExitCode)
	case action == events.ActionDie:
		attributes["exitCode"] = strconv.Itoa(unknownExitCode)
	}
	now := f.status.Load().theirNow()
	if now.Before(f.since) {
		now = f.since
	}
	return newEvent(id, action, attributes, now)
}

// DieBefore makes up the event that tells of the end of a run just before this event of a container.
func (event *Event) DieBefore(exitCode int) *Event {
	attributes := merged(maps.Clone(event.Actor.Attributes), map[string]string{"exitCode": strconv.Itoa(exitCode)})
	die := newEvent(event.Actor.ID, events.ActionDie, attributes, time.Unix(0, event.TimeNano-1))
	die.Received = event.Received
	return die
}

// attributes returns those that each event of the container has.
func (c *Container) attributes() map[string]string {
	return merged(maps.Clone(c.Labels), map[string]string{"name": c.Name, "image": c.Image})
}

func newEvent(id string, action events.Action, attributes map[string]string, now time.Time) *Event {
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
