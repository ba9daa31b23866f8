package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// Things are what a request needs on one node.
type Things struct {
	Containers        []*view.Container
	Volumes, Networks []string
}

// Subjects returns the things' names at the gate.
func (t Things) Subjects() (subjects []string) {
	for _, c := range t.Containers {
		subjects = append(subjects, Subject(c))
	}
	for _, name := range t.Volumes {
		subjects = append(subjects, locality.Subject(engine.Volume, name))
	}
	for _, name := range t.Networks {
		subjects = append(subjects, locality.Subject(engine.Network, name))
	}
	return subjects
}

// Subject returns a container's name at the gate, which no move changes.
func Subject(c *view.Container) string { return locality.Subject(store.ContainerKind, c.PublicID()) }

// A Bundle is what one node has of some things, and all that is tied to those. It moves whole, or not at all.
type Bundle struct {
	From *view.Engine
	// Containers come after those that they depend on.
	Containers []*Container
	Volumes    []*Volume
	// Networks are those that the containers hold here. Each follows by itself once they have left.
	Networks []string

	// Obstacle says why it cannot move, and what to do.
	Obstacle error
	// running has the containers that are tied to it and run. They are not among Containers.
	running []string
	// wanted is the first of the request's things that it has, as in "volume data".
	wanted string
	// reluctance says why it must not move unless a user asks for that, and how that is done.
	reluctance error
}

// Container is a container of a Bundle. The fields besides the first are set by Examine and Weigh.
type Container struct {
	*view.Container
	Copy spec.Copy
	// Past is for the copy's passport, but for the move's ID.
	Past passport.Past

	restartPolicy string // encoded, if it could bring the original back
	weight        agent.Weight
	losesLogs     bool
}

func (c *Container) thing() string { return locality.Subject(store.ContainerKind, c.Name) }

// Volume is a volume of a Bundle.
type Volume struct {
	*view.Resource
	weight agent.Weight
}

// Things returns all that is in the bundle.
func (b *Bundle) Things() Things {
	t := Things{Networks: b.Networks}
	for _, c := range b.Containers {
		t.Containers = append(t.Containers, c.Container)
	}
	for _, v := range b.Volumes {
		t.Volumes = append(t.Volumes, v.Name)
	}
	return t
}

// Names returns the containers and volumes, as in "volume data".
func (b *Bundle) Names() (names []string) {
	for _, c := range b.Containers {
		names = append(names, c.thing())
	}
	for _, v := range b.Volumes {
		names = append(names, locality.Subject(engine.Volume, v.Name))
	}
	return names
}

func (b *Bundle) String() string { return human.List(b.Names()) }

// Member names one of the bundle's containers for a refusal, and says what it has to do with the request.
func (b *Bundle) Member(name string) string {
	if thing := locality.Subject(store.ContainerKind, name); thing != b.wanted {
		return thing + " (which moves with " + b.wanted + ")"
	}
	return b.wanted
}

// Bytes returns what Weigh has found.
func (b *Bundle) Bytes() (sum int64) {
	for _, c := range b.Containers {
		sum += c.weight.Bytes
	}
	for _, v := range b.Volumes {
		sum += v.weight.Bytes
	}
	return sum
}

// Unasked says why the bundle must stay unless a user moves it, and how that is done. It is nil if it may move.
func (b *Bundle) Unasked() error { return cmp.Or(b.Obstacle, b.reluctance) }

// TooLarge returns the refusal of a move that the bundle would take beyond the limit. It names the largest thing.
func (b *Bundle) TooLarge(limit int64) error {
	largest, most := "", int64(-1)
	for _, v := range b.Volumes {
		if v.weight.Bytes > most {
			largest, most = locality.Subject(engine.Volume, v.Name), v.weight.Bytes
		}
	}
	for _, c := range b.Containers {
		if c.weight.Bytes > most {
			largest, most = c.thing(), c.weight.Bytes
		}
	}
	return b.onlyAsked(largest, "would take the move beyond "+human.Bytes(limit)+" (the manager's --max-move)")
}

// onlyAsked names the command that moves a thing of the bundle, such as "volume data", and all that is tied to it.
func (b *Bundle) onlyAsked(thing, reason string) error {
	kind, name, _ := strings.Cut(thing, " ")
	return fault.Conflict("%s %s, so it leaves node %s only by `shoal %s move %s NODE`",
		thing, reason, b.From.Name(), kind, name)
}

func (b *Bundle) hesitate(thing, reason string) {
	b.reluctance = cmp.Or(b.reluctance, b.onlyAsked(thing, reason))
}

func (b *Bundle) block(format string, args ...any) {
	b.Obstacle = cmp.Or(b.Obstacle, fault.Conflict(format, args...))
}

// blockIfRunning comes after all other obstacles, since stopping a container would not remove those.
func (b *Bundle) blockIfRunning() {
	switch {
	case b.Obstacle != nil || len(b.running) == 0:
		b.running = nil
	case len(b.running) > 1:
		b.block("%s, and hold %s there: stop them, and they can move", b.whatRuns(), b.wanted)
	case b.wanted == locality.Subject(store.ContainerKind, b.running[0]):
		b.block("%s: stop it, and it can move", b.whatRuns())
	default:
		b.block("%s, and holds %s there: stop it, and they can move", b.whatRuns(), b.wanted)
	}
}

func (b *Bundle) whatRuns() string {
	if len(b.running) == 1 {
		return fmt.Sprintf("container %s runs on node %s", b.running[0], b.From.Name())
	}
	return fmt.Sprintf("containers %s run on node %s", human.List(slices.Sorted(slices.Values(b.running))), b.From.Name())
}

// Stalemate says why none of several bundles can come to the others, and how to free one.
func Stalemate(stuck []*Bundle) error {
	var running, reasons []string
	for _, b := range stuck {
		if reasons = append(reasons, b.Unasked().Error()); len(b.running) > 0 {
			running = append(running, b.whatRuns())
		}
	}
	switch {
	case len(running) < len(stuck):
		return fault.Conflict("%s", strings.Join(reasons, "; and "))
	case len(stuck) == 2:
		return fault.Conflict("%s: stop one side, and it can move to the other", strings.Join(running, ", and "))
	}
	return fault.Conflict("%s: stop all but one side, and they can move to it", strings.Join(running, ", and "))
}
