package reschedule

import (
	"sync"

	"github.com/docker/docker/api/types/events"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Restarts makes the move of a running task look like a restart: clients hear of the end of its run exactly once, and
// before its next start. That is the original's own event if it comes in time. Every manager has a Restarts, as any may
// be the primary when the move ends. It is safe for concurrent use.
type Restarts struct {
	store      *store.Store
	containers *inventory.Inventory

	mu   sync.Mutex
	open *simplelru.LRU[string, openRun] // by public ID
}

// An openRun is one whose end clients have yet to hear of.
type openRun struct {
	containerID string
	exitCode    int
}

// NewRestarts returns a Restarts that knows of no run.
func NewRestarts(store *store.Store, containers *inventory.Inventory) *Restarts {
	open, _ := simplelru.NewLRU[string, openRun](maxTrackedRuns, nil) // It fails only for a size below 1.
	return &Restarts{store: store, containers: containers, open: open}
}

// ContainerChanged takes in a reading of a container. Was is nil for the first, which finds the runs that began unseen.
func (r *Restarts) ContainerChanged(was, is *view.Container) {
	unseen := ""
	if was == nil {
		unseen = r.runShownBy(is)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch run, open := r.open.Peek(is.PublicID()); {
	case !open && unseen != "":
		r.open.Add(is.PublicID(), openRun{unseen, lostExitCode})
	case open && run.containerID == is.ID && hasTimedEnd(is):
		r.open.Add(is.PublicID(), openRun{is.ID, is.State.ExitCode})
	}
}

// runShownBy returns the engine's ID of the container that a newly seen one shows to be running, or "". A replacement
// speaks for its original, which may have been adopted since it started, or be on a node of which there is no view.
func (r *Restarts) runShownBy(c *view.Container) string {
	if c.State.Running() && r.concerns(c.ID, c.Labels) && !r.store.Tasks.IsReplaced(c.ID) {
		return c.ID
	}
	past := c.Past()
	if past == nil {
		return ""
	}
	task, _ := r.store.Tasks.ByContainer(past.Original)
	originals := r.containers.WithID(past.Original)
	if task.Running && !task.Starting && (len(originals) == 0 || originals[0].State.Running()) {
		return past.Original
	}
	return ""
}

// concerns goes by the labels too, since a replica may see a container before its task.
func (r *Restarts) concerns(containerID string, labels map[string]string) bool {
	_, isTask := r.store.Tasks.ByContainer(containerID)
	return isTask || labels[label.Reschedule] != ""
}

// Tell returns the events that clients are to get for one of an engine's. Hidden says that it is a copy's doing, and
// so none of their business unless it ends the run that they know of.
func (r *Restarts) Tell(e *view.Engine, event *view.Event, hidden bool) (told []*view.Event) {
	id := event.Actor.ID
	// Without a key, a replacement has an ID of its own, and clients see both containers come and go.
	if hidden = hidden || r.store.Tasks.IsReplaced(id) && r.store.PassportKey() != ""; !hidden {
		told = []*view.Event{event}
	}
	if event.Type != events.ContainerEventType {
		return told
	}
	public, starts := e.Mirror.IDs.Public(id), event.Action == events.ActionStart
	opens := starts && !hidden && r.concerns(id, event.Actor.Attributes)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch run, open := r.open.Peek(public); {
	case open && run.containerID == id && event.Action == events.ActionDie:
		r.open.Remove(public)
		return []*view.Event{event}
	case open && run.containerID != id && !hidden && (starts || event.Action == events.ActionDestroy):
		r.open.Remove(public)
		told = []*view.Event{event.DieBefore(run.exitCode), event}
	}
	if opens {
		r.open.Add(public, openRun{id, lostExitCode})
	}
	return told
}
