package view

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	eventQueueSize = 256
	usualEventSize = 1 << 10
	maxEventSize   = 16 << 20
	// maxKeptEventSize bounds an event that waits in a queue or in the history.
	maxKeptEventSize = 64 << 10

	// eventPause lets a burst of events share one read. It also gives the manager time to read back its own write, after
	// which that write's event needs no read.
	eventPause = 15 * time.Millisecond
	// maxEventDelay bounds how long a slow read holds events back from clients.
	maxEventDelay = 3 * time.Second
)

// Event is something that happened on an engine.
type Event struct {
	events.Message
	// Raw is the event as the engine sent it. Both have the engine's own IDs.
	Raw string
	// Received is when it arrived, on our clock.
	Received time.Time
	// MadeUp is set if it stands in for an event that was lost. It only repeats what the mirror shows, and does not say
	// when or why the change happened.
	MadeUp bool

	arrival tick
	stream  opening
}

// An opening is when an event stream began, on our clock and, to the second, on the engine's.
type opening struct{ ours, engines time.Time }

// Precedes reports whether the event had happened by a time on our clock. Its arrival tells that, unless the stream has
// been opened again since. The engine's clock must tell then, and up to a second later counts as before.
func (event *Event) Precedes(t time.Time) bool {
	age := event.stream.engines.Add(time.Second).Sub(time.Unix(0, event.TimeNano))
	return event.Received.Before(t) || event.stream.ours.After(t) && event.stream.ours.Add(-age).Before(t)
}

// WithImageID returns the event, with the ID that public gives if it is about an image and names that by its ID.
func (event *Event) WithImageID(public func(id string) string) *Event {
	id := event.Actor.ID
	if event.Type != events.ImageEventType || !strings.HasPrefix(id, "sha256:") {
		return event
	}
	shown := *event
	shown.Actor.ID = public(id)
	shown.Raw = strings.ReplaceAll(event.Raw, `"`+id+`"`, `"`+shown.Actor.ID+`"`)
	return &shown
}

// readEvents queues the engine's events until the stream fails.
func (s *session) readEvents(ctx context.Context) error {
	// An engine sends the stream's headers before it has subscribed, so only "since" guarantees that nothing is missed.
	since := engine.Timestamp(s.mirror.feed.since)
	stream := opening{ours: time.Now()}
	resp, err := s.node.Open(ctx, engine.Call{Path: "/events", Query: url.Values{"since": {since}}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	stream.engines, _ = http.ParseTime(resp.Header.Get("Date")) // Without one, no event seems old.

	convert := shape.Event.Converter(s.node.Status().API.Nearest(engine.MaxAPIVersion), engine.MaxAPIVersion)
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(make([]byte, 0, usualEventSize), maxEventSize)
	for lines.Scan() {
		event := &Event{Raw: lines.Text(), Received: time.Now(), arrival: s.mirror.now(), stream: stream}
		err := rawjson.Decode([]byte(event.Raw), &event.Message)
		if err != nil && !rawjson.Valid(lines.Bytes()) {
			return fmt.Errorf("event stream: %w", cmp.Or(lines.Err(), err))
		}
		event.Raw = convert(event.Raw)
		// An event that cannot be used is skipped. A reconnect would only bring it again, and never the ones after it.
		if event.abridge(); err != nil || event.Type == "" || len(event.Raw) > maxKeptEventSize {
			signal(s.mirror.behind)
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

// abridge drops the longest attributes of an event that is too large to keep. That can happen because a container's
// events include all its labels.
func (event *Event) abridge() {
	if len(event.Raw) <= maxKeptEventSize {
		return
	}
	all, kept, room := event.Actor.Attributes, map[string]string{}, maxKeptEventSize/2
	size := func(key string) int { return len(`"":"",`) + len(key) + len(all[key]) }
	shortestFirst := func(a, b string) int { return cmp.Or(size(a)-size(b), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(all), shortestFirst) {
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

// followEvents brings the mirror up to date with each burst of events, and only then publishes them, so that a client
// which acts on an event finds the change that it reports. Events that are still queued when the session ends are
// published too.
func (s *session) followEvents(ctx context.Context) {
	var confirmed listing
	var graceOver <-chan time.Time
	for listed := s.mirror.feed.listed; ctx.Err() == nil; {
		var burst []*Event
		overdue := false
		select {
		case <-ctx.Done():
		case confirmed = <-listed:
			listed, graceOver = nil, time.After(eventGrace)
		case <-graceOver:
			listed, overdue = s.mirror.feed.listed, true
		case first := <-s.events:
			burst = append(burst, first)
			time.Sleep(eventPause)
		}
		for range len(s.events) {
			burst = append(burst, <-s.events)
		}
		s.catchUp(ctx, burst)
		s.mirror.feed.publish(burst)
		if overdue && ctx.Err() == nil {
			s.mirror.feed.publishMissed(confirmed)
		}
	}
}

// catchUp reads what the events say has changed. A read that fails brings the next listing forward.
func (s *session) catchUp(ctx context.Context, burst []*Event) {
	lists, changes := map[events.Type]bool{}, map[string]*Event{} // the last event of each container
	for _, event := range burst {
		if changed := event.changedList(); changed != "" {
			lists[changed] = true
		}
		if event.is(events.ActionDestroy) {
			delete(changes, event.Actor.ID)
			s.mirror.Forget(event.Actor.ID)
		} else if id := event.changedContainer(); engine.IsID(id) {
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

// shows reports whether the mirror already has the change that an event reports of a container. For a create event,
// any read of the container will do.
func (s *session) shows(id string, event *Event) bool {
	c := s.mirror.Container(id)
	return c != nil && (c.readAt > event.arrival || c.readAt > 0 && event.is(events.ActionCreate))
}

// readChanged reads the containers that events are about. If a suitable read is under way, it waits for that instead.
func (s *session) readChanged(ctx context.Context, changes map[string]*Event) {
	waiting, cancel := context.WithTimeout(ctx, maxEventDelay)
	defer cancel()
	var ids []string
	for id, event := range changes {
		if name := event.Actor.Attributes["name"]; event.is(events.ActionCreate) && name != "" {
			s.mirror.awaitRead(waiting, func(r *read) bool { return r.creates == name })
		}
		s.mirror.awaitRead(waiting, func(r *read) bool { return r.began > event.arrival && slices.Contains(r.ids, id) })
		if !s.shows(id, event) {
			ids = append(ids, id)
		}
	}
	// A hung inspect must leave time for the list, which at least shows the container's state.
	_ = s.mirror.refresh(ctx, ids, maxEventDelay*2/3)
	// A container that has not been inspected seems to reserve nothing, so those get a second, longer try.
	ids = slices.DeleteFunc(ids, func(id string) bool { c := s.mirror.Container(id); return c == nil || c.Inspected() })
	if len(ids) > 0 {
		s.tasks.Go(func() { _ = s.mirror.Refresh(ctx, ids...) })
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
		switch event.Action {
		case events.ActionUpdate, events.ActionCreate, events.ActionDestroy, events.ActionRemove:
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
