package reschedule

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/moby/sys/atomicwriter"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// maxTrackedRuns need only cover the exits that no primary has recorded yet.
	maxTrackedRuns = 16384
	saveInterval   = 100 * time.Millisecond
	// closesAPIFirst is the API version of Engine 24, which closes its API before it stops its containers. An older
	// engine goes on answering on open connections while it shuts down.
	closesAPIFirst = "1.43"
	// shutdownDelay is how long an engine must stay up after a container has exited for no known reason, before that
	// exit counts as final. A host that shuts down kills its containers first, and those should move.
	shutdownDelay = 3 * time.Second
)

// A RunTracker follows the engines' events to learn how tasks' containers have ended. Every manager has one, because
// the primary may miss an event, or there may be no primary at the time. It is safe for concurrent use.
type RunTracker struct {
	store   *store.Store
	engines *view.Roster
	file    string
	log     logrus.FieldLogger
	unsaved atomic.Bool

	mu   sync.Mutex
	runs *simplelru.LRU[runKey, trackedRun]
}

// runKey includes the node, so that one node cannot report on a container of another.
type runKey struct {
	NodeID      string `json:"node"`
	ContainerID string `json:"container"`
}

// trackedRun is what the events have told of a container since its last start.
type trackedRun struct {
	LastRun
	// explained is set if the engine has given a cause for an exit: a signal that it was asked to send, or a lack of
	// memory.
	explained bool
}

// savedRun is an exit or a removal that no primary had recorded when it was saved. The saved views of the engines
// cannot take its place: they show neither why a container exited, nor that one was removed.
type savedRun struct {
	runKey
	LastRun
}

// NewRunTracker returns a tracker that starts with what an earlier one has saved in file.
func NewRunTracker(store *store.Store, engines *view.Roster, file string, log logrus.FieldLogger) *RunTracker {
	runs, _ := simplelru.NewLRU[runKey, trackedRun](maxTrackedRuns, nil) // It fails only for a size below 1.
	var saved []savedRun
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err == nil {
		for _, run := range saved {
			runs.Add(run.runKey, trackedRun{LastRun: run.LastRun})
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		log.WithError(err).Warnf("Ignoring %s, so only the saved views tell which containers ended before this start", file)
	}
	return &RunTracker{store: store, engines: engines, file: file, log: log, runs: runs}
}

// storeMayLag reports whether this manager's store may lack some tasks, in which case any container may have one. A
// manager that knows no primary lacks whatever has been written since it lost touch.
func (t *RunTracker) storeMayLag() bool {
	primary, _ := t.store.Raft.Primary()
	return primary == ""
}

// Observe takes in an engine's event, and reports whether a task's container may have ended. It does not block.
func (t *RunTracker) Observe(e *view.Engine, event *view.Event) (ended bool) {
	if event.Type != events.ContainerEventType {
		return false
	}
	task, hasTask := t.store.Tasks.ByContainer(event.Actor.ID)
	if !hasTask && !t.storeMayLag() {
		return false
	}
	key, fenced := runKey{e.ID, event.Actor.ID}, event.Actor.Attributes[label.Fence] == "true"
	switch event.Action {
	case events.ActionStart:
		t.edit(key, func(run *trackedRun) { *run = trackedRun{} })
	case events.ActionKill: // A fence only ever sends SIGKILL, so any other signal comes from a user.
		t.edit(key, func(run *trackedRun) { run.explained = !fenced || event.Actor.Attributes["signal"] != "9" })
	case events.ActionOOM:
		t.edit(key, func(run *trackedRun) { run.explained = true })
	case events.ActionStop: // This comes after the exit. The stop may have sent SIGKILL, which looked like a fence.
		t.edit(key, func(run *trackedRun) {
			if !run.explained {
				run.explained = true
				go t.confirmExit(e, key)
			}
		})
	case events.ActionDie:
		code, err := strconv.Atoi(event.Actor.Attributes["exitCode"])
		t.edit(key, func(run *trackedRun) {
			switch {
			case run.explained: // An engine that shuts down signals its containers too, and a server may then exit with 0.
				go t.confirmExit(e, key)
			case hasTask && err == nil && !bySignal(code) && !restarts(task, code):
				run.Ended, run.Final = time.Unix(0, event.TimeNano).Add(e.Status().ClockLag), true
			case !fenced: // For a fenced container, only the primary can ask the agent whether it was the fence.
				time.AfterFunc(shutdownDelay, func() { t.confirmExit(e, key) })
			}
		})
		return true
	case events.ActionDestroy:
		t.edit(key, func(run *trackedRun) { run.Removed = true })
		return true
	}
	return false
}

// edit changes what is known of a container, and has the file saved if that matters to it.
func (t *RunTracker) edit(key runKey, change func(*trackedRun)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	run, _ := t.runs.Get(key)
	was := run.LastRun
	change(&run)
	t.runs.Add(key, run)
	if run.LastRun != was {
		t.unsaved.Store(true)
	}
}

// confirmExit marks a container's exit as final, provided that its engine is not shutting down.
func (t *RunTracker) confirmExit(e *view.Engine, key runKey) {
	c := e.Mirror.Container(key.ContainerID)
	if c != nil && hasTimedEnd(c) && checkStaysUp(context.Background(), e) == nil {
		t.edit(key, func(run *trackedRun) { run.Ended, run.Final = later(run.Ended, endOf(c)), true })
	}
}

// checkStaysUp fails if an engine is shutting down. It pings over a new connection, which such an engine refuses.
func checkStaysUp(ctx context.Context, e *view.Engine) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownDelay)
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

// LastRun returns what this manager knows of a container, from its events and from the latest view of its node.
func (t *RunTracker) LastRun(nodeID, containerID string) LastRun {
	t.mu.Lock()
	tracked, _ := t.runs.Peek(runKey{nodeID, containerID})
	t.mu.Unlock()
	var c *view.Container
	if e := t.engines.ByID(nodeID); e != nil {
		c, tracked.Watched = e.Mirror.Container(containerID), e.Mirror.WasRead()
	}
	if c == nil {
		return tracked.LastRun
	}
	viewed := LastRun{Started: c.State.StartedAt, Watched: tracked.Watched}
	switch {
	case c.State.Status == container.StateRestarting: // It has a restart policy, even if its task shows none.
		return viewed
	case hasTimedEnd(c):
		// A recent engine closes its API before it stops its containers, so an exit that could be read from it was not
		// part of a shutdown. Only an unexplained signal may still have come from a fence or from the host.
		viewed.Ended = endOf(c)
		viewed.Final = c.Engine.Status().API.Has(closesAPIFirst) && (tracked.explained || !bySignal(c.State.ExitCode))
	}
	return merge(viewed, tracked.LastRun)
}

// Run keeps the tracker's file up to date until ctx ends, and saves once more then.
func (t *RunTracker) Run(ctx context.Context) {
	warning := rate.Sometimes{Interval: time.Minute}
	for lasts := true; lasts; {
		lasts = pace.Pause(ctx, saveInterval)
		if !t.unsaved.Swap(false) {
			continue
		}
		if err := t.save(); err != nil {
			t.unsaved.Store(true)
			warning.Do(func() { t.log.WithError(err).Warn("Cannot save which containers have ended, and will keep trying") })
		}
	}
}

// save writes the exits and removals that the store does not show yet.
func (t *RunTracker) save() error {
	var saved []savedRun
	t.mu.Lock()
	for _, key := range t.runs.Keys() {
		if run, _ := t.runs.Peek(key); run.Final || run.Removed {
			saved = append(saved, savedRun{key, run.LastRun})
		}
	}
	t.mu.Unlock()
	if !t.storeMayLag() {
		saved = slices.DeleteFunc(saved, func(run savedRun) bool {
			task, hasTask := t.store.Tasks.ByContainer(run.ContainerID)
			return !hasTask || !task.Running && !run.Removed
		})
	}
	data, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(t.file, data, 0o600)
}
