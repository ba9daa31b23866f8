package engine

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	eventQueueSize = 256
	usualEventSize = 1 << 10
	maxEventSize   = 16 << 20
	// maxKeptEventSize bounds what waits in queues and in the history.
	maxKeptEventSize = 64 << 10

	// eventPause lets a burst of events share one read, and lets the read that
	// follows one of our own writes make theirs needless.
	eventPause = 15 * time.Millisecond
	// eventPatience bounds how long a slow read holds events back from clients.
	eventPatience = 3 * time.Second
)

// Event is something that happened on an engine.
type Event struct {
	events.Message
	// Raw is the event as the engine sent it.
	Raw string
	// Received is when it arrived, on our clock.
	Received time.Time
	// MadeUp is set if it stands in for an event that was lost. It repeats what the mirror
	// shows, and says nothing of when or why that came about.
	MadeUp bool

	arrival ticket
}

// readEvents queues the engine's events until the stream fails.
func (s *session) readEvents(ctx context.Context) error {
	// The stream's headers come before the engine has subscribed, so only
	// "since" guarantees that nothing is missed.
	since := fmt.Sprintf("%d.%09d", s.eventsSince.Unix(), s.eventsSince.Nanosecond())
	resp, err := s.Open(ctx, Call{Path: "/events", Query: url.Values{"since": {since}}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(make([]byte, 0, usualEventSize), maxEventSize)
	for lines.Scan() {
		event := &Event{Raw: s.withPublicNetworkIDs(lines.Text()), Received: time.Now(), arrival: s.reads.now()}
		err := rawjson.Decode([]byte(event.Raw), &event.Message)
		if err != nil && !rawjson.Valid(lines.Bytes()) {
			return fmt.Errorf("event stream: %w", cmp.Or(lines.Err(), err))
		}
		// To reconnect would only bring such an event again, and never those after it.
		if event.abridge(); err != nil || event.Type == "" || len(event.Raw) > maxKeptEventSize {
			signal(s.behind)
			continue
		}
		select {
		case s.events <- event:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("event stream: %w", cmp.Or(lines.Err(), io.EOF))
}

// abridge drops the longest attributes of an event that is too large to keep. A container's
// events repeat all its labels.
func (event *Event) abridge() {
	if len(event.Raw) <= maxKeptEventSize {
		return
	}
	all, kept, room := event.Actor.Attributes, map[string]string{}, maxKeptEventSize/2
	size := func(key string) int { return len(`"":"",`) + len(key) + len(all[key]) }
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(size(a)-size(b), cmp.Compare(a, b)) }) {
		if room -= size(key); room < 0 {
			break
		}
		kept[key] = all[key]
	}
	event.Actor.Attributes = kept
	document := rawjson.From(gjson.Parse(event.Raw))
	document.Edit("Actor", func(actor *rawjson.Object) { actor.Set("Attributes", rawjson.Strings(kept)) })
	event.Raw = document.String()
}

// followEvents brings the mirror up to date with each burst of events, and
// then passes them on, so that whoever acts on one finds what it tells of.
// The last words of a stopping engine are passed on too.
func (s *session) followEvents(ctx context.Context) {
	var confirmed listing
	var graceOver <-chan time.Time
	for listed := s.listed; ctx.Err() == nil; {
		var burst []*Event
		overdue := false
		select {
		case <-ctx.Done():
		case confirmed = <-listed:
			listed, graceOver = nil, time.After(eventGrace)
		case <-graceOver:
			listed, overdue = s.listed, true
		case first := <-s.events:
			burst = append(burst, first)
			time.Sleep(eventPause)
		}
		for range len(s.events) {
			burst = append(burst, <-s.events)
		}
		s.catchUp(ctx, burst)
		s.publish(burst)
		if overdue && ctx.Err() == nil {
			s.tellMissed(confirmed)
		}
	}
}

// catchUp reads what the events say has changed. What it fails to read brings
// the next listing forward.
func (s *session) catchUp(ctx context.Context, burst []*Event) {
	lists, changes := map[events.Type]bool{}, map[string]*Event{} // the last about each container
	for _, event := range burst {
		if changed := event.changedList(); changed != "" {
			lists[changed] = true
		}
		if event.is(events.ActionDestroy) {
			delete(changes, event.Actor.ID)
			s.Forget(event.Actor.ID)
		} else if id := event.changedContainer(); IsID(id) {
			changes[id] = event
		}
	}
	var reads []func()
	if maps.DeleteFunc(changes, s.shows); len(changes) > 0 {
		reads = append(reads, func() { s.readChanged(ctx, changes) })
	}
	for stale := range lists {
		reads = append(reads, func() { s.reread(ctx, stale) })
	}
	s.await(reads...)
}

// shows reports whether the mirror has what an event tells of container id. Any reading
// of a container is later than its creation.
func (s *session) shows(id string, event *Event) bool {
	if event.is(events.ActionCreate) {
		return s.hasRead(id, 0)
	}
	return s.hasRead(id, event.arrival)
}

// readChanged reads the containers that events are about, but for those that others are reading.
func (s *session) readChanged(ctx context.Context, changes map[string]*Event) {
	patient, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	var ids []string
	for id, event := range changes {
		if name := event.Actor.Attributes["name"]; event.is(events.ActionCreate) && name != "" {
			s.awaitRead(patient, func(r *read) bool { return r.creates == name })
		}
		s.awaitRead(patient, func(r *read) bool { return r.began > event.arrival && slices.Contains(r.ids, id) })
		if !s.shows(id, event) {
			ids = append(ids, id)
		}
	}
	// A hung inspect must leave time for the list, which shows at least the state.
	_ = s.refresh(ctx, ids, eventPatience*2/3)
	// Until a new container has been inspected, it seems to hold nothing of its node.
	ids = slices.DeleteFunc(ids, func(id string) bool { c := s.Container(id); return c == nil || c.Inspected() })
	if len(ids) > 0 {
		s.tasks.Go(func() { _ = s.Refresh(ctx, ids...) })
	}
}

// is reports whether the event says that this has happened to a container.
func (event *Event) is(action events.Action) bool {
	return event.Type == events.ContainerEventType && event.Action == action
}

// changedList returns the type of the objects, other than containers, that may
// list differently after the event, if there is one.
func (event *Event) changedList() events.Type {
	switch event.Type {
	case events.ImageEventType, events.DaemonEventType:
		return event.Type
	case events.PluginEventType:
		return events.DaemonEventType // which lists the drivers
	case events.VolumeEventType, events.NetworkEventType:
		if event.Action == events.ActionUpdate || event.Action == events.ActionCreate || event.Action == events.ActionDestroy || event.Action == events.ActionRemove {
			return event.Type
		}
	case events.ContainerEventType:
		if event.Action == events.ActionCommit {
			return events.ImageEventType
		}
	}
	return ""
}

// changedContainer returns the ID of the container that may list differently
// after the event, if there is one.
func (event *Event) changedContainer() string {
	if event.Type == events.NetworkEventType {
		return event.Actor.Attributes["container"]
	}
	if event.Type != events.ContainerEventType || strings.HasPrefix(string(event.Action), "exec_") {
		return ""
	}
	switch event.Action {
	case events.ActionAttach, events.ActionDetach, events.ActionResize, events.ActionTop, events.ActionKill,
		events.ActionExport, events.ActionArchivePath, events.ActionExtractToDir:
		return ""
	}
	return event.Actor.ID
}

func (e *Engine) publish(burst []*Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range burst {
		if next := time.Unix(0, event.TimeNano+1); next.After(e.eventsSince) {
			e.eventsSince = next
		}
		e.noteEvent(event)
		e.owner.Event(event)
	}
}
