package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// History is all that happened in a run. Its times count from the run's start, on the one clock
// that the lab's machines share.
type History struct {
	Ops    []Op
	Faults []Fault
	Events []Event // in order of time
}

// Verb is what a client asks for.
type Verb string

// The verbs are named as in the docker command.
const (
	Create Verb = "create"
	Start  Verb = "start"
	Stop   Verb = "stop"
	Rename Verb = "rename"
	Remove Verb = "rm"
	Copy   Verb = "cp"
	Move   Verb = "move" // shoal container move, or shoal volume move
)

// Outcome is what a client may conclude from the answer to a call.
type Outcome string

// A call whose outcome is unknown may take effect at any later time, or never.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused"
	Unknown      Outcome = "unknown"
)

// An Op is one call by a client.
type Op struct {
	Began, Ended time.Duration
	Manager      string
	Verb         Verb
	Name         string
	NewName      string // of a rename, or the node of a move
	Note         Note   // of a cp
	ID           string // of the container that an acknowledged create made
	SwarmID      string // of the container that the client chose; empty for a create
	Outcome      Outcome
	Error        string
}

func (o Op) String() string {
	return tidy(fmt.Sprintf("%s %s %s %s %s %.12s via %s: %s at %s %s",
		stamp(o.Began), o.Verb, o.Name, o.NewName, o.Note.File, o.ID, o.Manager, o.Outcome, stamp(o.Ended), o.Error))
}

// A Note is a file that a client copies into a container, and into each of its volumes.
type Note struct {
	File, Digest string
	Volumes      []string
	// Lasts is set unless the container may be rescheduled, which leaves its files behind.
	Lasts bool
}

// An Event is what an engine announced of a container.
type Event struct {
	At     time.Duration
	Action events.Action
	Container
}

func (e Event) String() string {
	return fmt.Sprintf("%s engine: %s %s", stamp(e.At), e.Action, e.Container)
}

// A Container is one copy, on one engine.
type Container struct {
	Node, ID, SwarmID, Name string
	Memory                  int64
	Fenced, Replacement     bool
	// HasRun is set for a copy of one that had exited, which holds no room until it is started.
	HasRun bool
}

func (c Container) String() string {
	return fmt.Sprintf("%s/%s (%.12s, Swarm ID %.12s, %s)", c.Node, c.Name, c.ID, c.SwarmID, human.Bytes(c.Memory))
}

func (c Container) superseded() bool { return strings.Contains(c.Name, "-superseded-") }

func stamp(at time.Duration) string { return fmt.Sprintf("%.3fs", at.Seconds()) }

// tidy closes the gaps that empty fields leave.
func tidy(line string) string { return strings.Join(strings.Fields(line), " ") }

// recorder collects a history. It is safe for concurrent use.
type recorder struct {
	began time.Time

	mu      sync.Mutex
	history History
}

func (r *recorder) now() time.Duration { return time.Since(r.began) }

func (r *recorder) add(edit func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.history)
}

func (r *recorder) snapshot() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := History{
		Ops: slices.Clone(r.history.Ops), Faults: slices.Clone(r.history.Faults), Events: slices.Clone(r.history.Events),
	}
	slices.SortStableFunc(h.Faults, func(a, b Fault) int { return cmp.Compare(a.Began, b.Began) })
	slices.SortStableFunc(h.Events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return h
}
