package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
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

	// Obstacle says why it cannot move, and what to do. The lists above are then incomplete.
	Obstacle error
	// reluctance says why it must not move unless a user asks for that.
	reluctance string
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
		names = append(names, locality.Subject(store.ContainerKind, c.Name))
	}
	for _, v := range b.Volumes {
		names = append(names, locality.Subject(engine.Volume, v.Name))
	}
	return names
}

func (b *Bundle) String() string { return human.List(b.Names()) }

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
func (b *Bundle) Unasked() error {
	if b.Obstacle != nil || b.reluctance == "" {
		return b.Obstacle
	}
	return b.onlyAsked(b.reluctance)
}

// TooLarge returns the refusal of a move that the bundle would take beyond the limit.
func (b *Bundle) TooLarge(limit int64) error { return b.onlyAsked(b.beyond(limit)) }

func (b *Bundle) beyond(limit int64) string {
	return fmt.Sprintf("%s would take the move beyond %s (the manager's --max-move)", b, human.Bytes(limit))
}

func (b *Bundle) onlyAsked(reason string) error {
	var command string // Either moves the whole bundle.
	if len(b.Containers) == 0 || len(b.Volumes) == 1 && strings.HasPrefix(reason, string(engine.Volume)) {
		command = "volume move " + b.Volumes[0].Name
	} else {
		command = "container move " + b.Containers[0].Name
	}
	return fault.Conflict("%s, so it leaves node %s only by `shoal %s NODE`", reason, b.From.Name(), command)
}

func (b *Bundle) block(format string, args ...any) {
	b.Obstacle = cmp.Or(b.Obstacle, fault.Conflict(format, args...))
}

func (b *Bundle) hesitate(format string, args ...any) {
	b.reluctance = cmp.Or(b.reluctance, fmt.Sprintf(format, args...))
}

// Gather returns a bundle for each node that has some of the things, or anything that they are tied to. It does no I/O.
func (m *Mover) Gather(things Things) []*Bundle {
	g := &gathering{Mover: m, seen: map[located]bool{}}
	for _, c := range things.Containers {
		for _, now := range m.Containers.Known(c.PublicID()) { // It may have moved since it was looked up.
			g.addContainer(now, "")
		}
	}
	for _, name := range things.Volumes {
		if copies := m.Volumes.Copies(name); len(copies) == 1 {
			g.addVolume(copies[0])
		}
	}
	for _, name := range things.Networks {
		g.addNetwork(name, nil)
	}
	return g.result()
}

// GatherVolume is Gather for one of several volumes that share a name.
func (m *Mover) GatherVolume(v *view.Resource) []*Bundle {
	g := &gathering{Mover: m, seen: map[located]bool{}}
	g.addVolume(v)
	return g.result()
}

// gathering is a walk along the ties between things.
type gathering struct {
	*Mover
	bundles []*Bundle
	seen    map[located]bool
}

type located struct {
	subject string
	on      *view.Engine
}

func (g *gathering) result() []*Bundle {
	for _, b := range g.bundles {
		slices.SortStableFunc(b.Containers, func(x, y *Container) int { return x.Created.Compare(y.Created) })
	}
	return g.bundles
}

// visit returns the bundle that a thing is to join. It returns nil if the thing has joined already, or if that bundle
// cannot move, since all that is tied to it will stay as well.
func (g *gathering) visit(subject string, e *view.Engine) *Bundle {
	at := slices.IndexFunc(g.bundles, func(b *Bundle) bool { return b.From == e })
	if at < 0 {
		at, g.bundles = len(g.bundles), append(g.bundles, &Bundle{From: e, Obstacle: view.Reachable(e, subject)})
	}
	b := g.bundles[at]
	if g.seen[located{subject, e}] || b.Obstacle != nil {
		return nil
	}
	g.seen[located{subject, e}] = true
	return b
}

// addContainer adds a container. Tie names the thing through which it was reached, if any.
func (g *gathering) addContainer(c *view.Container, tie string) {
	b := g.visit(locality.Subject(store.ContainerKind, c.Name), c.Engine)
	switch node := c.Engine.Name(); {
	case b == nil:
		return
	case c.State.Running() && tie != "":
		b.block("container %s runs on node %s, and holds %s there: stop it, and they can move", c.Name, node, tie)
		return
	case c.State.Running():
		b.block("container %s runs on node %s: stop it, and it can move", c.Name, node)
		return
	case c.Superseded():
		b.block("container %s is kept on node %s only for its files: remove it", c.Name, node)
		return
	}
	b.Containers = append(b.Containers, &Container{Container: c})
	for _, name := range c.Volumes {
		if v := homes.On(g.Volumes.Copies(name), c.Engine); v != nil {
			g.addVolume(v)
		} else {
			b.block("container %s has volume %s, which node %s does not show yet: try again", c.Name, name, c.Engine.Name())
		}
	}
	for _, ref := range c.Networks {
		g.addNetwork(ref, c.Engine)
	}
	for _, other := range c.Engine.Mirror.Containers() {
		if (dependsOn(c, other) || dependsOn(other, c)) && !g.Hidden.Hides(other) {
			g.addContainer(other, locality.Subject(store.ContainerKind, c.Name))
		}
	}
}

// dependsOn reports whether c has a link to another container, joins one of its namespaces, or must be beside it.
func dependsOn(c, other *view.Container) bool {
	isLink := func(name string) bool { return strings.HasPrefix(name, c.Name+"/") }
	return slices.Contains(c.Shares, other.ID) || slices.ContainsFunc(other.LinkNames, isLink) ||
		slices.ContainsFunc(spec.DirectivesOf(c.Labels).Companions(), other.IsCalled)
}

func (g *gathering) addVolume(v *view.Resource) {
	if !v.Local || homes.IsCache(v) { // Another node has the same one, or one that is as good.
		return
	}
	subject := locality.Subject(engine.Volume, v.Name)
	b := g.visit(subject, v.Engine)
	if b == nil {
		return
	}
	b.Volumes = append(b.Volumes, &Volume{Resource: v})
	g.judgeVolume(b, v)
	for _, user := range runningFirst(g.Containers.UsingVolume(v.Name)) {
		if user.Engine == v.Engine {
			g.addContainer(user, subject)
		}
	}
}

// addNetwork adds a network on each node that holds it. From is the node of the container that has it, if any.
func (g *gathering) addNetwork(ref string, from *view.Engine) {
	need, name, err := g.Networks.Need(ref)
	if err != nil || need.Nodes == nil { // It is on no node, or on all.
		return
	}
	nodes, movable := need.Nodes(), need.Provide != nil
	if !movable && len(nodes) > 1 { // These are different networks of one name.
		nodes = slices.DeleteFunc(nodes, func(e *view.Engine) bool { return e != from })
	}
	for _, e := range nodes {
		b := g.visit(need.Subject, e)
		if b == nil {
			continue
		}
		if b.Networks = append(b.Networks, name); !movable {
			b.block("%s stays on node %s, as it was made for that node, or not through a manager", need.Subject, e.Name())
		}
		for _, user := range runningFirst(g.Containers.UsingNetwork(name)) {
			if user.Engine == e {
				g.addContainer(user, need.Subject)
			}
		}
	}
}

// runningFirst has a walk come to an obstacle early.
func runningFirst(containers []*view.Container) []*view.Container {
	if at := slices.IndexFunc(containers, func(c *view.Container) bool { return c.State.Running() }); at > 0 {
		containers[0], containers[at] = containers[at], containers[0]
	}
	return containers
}
