package move

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Gather returns a bundle for each node that has some of the things, or anything that they are tied to. It does no I/O.
// Of several volumes that share a name it takes the one on from, which may be nil.
func (m *Mover) Gather(things Things, from *view.Engine) []*Bundle {
	g := &gathering{Mover: m, seen: map[located]bool{}, ties: map[*view.Engine]map[string][]*view.Container{}}
	for _, c := range things.Containers {
		for _, now := range m.Containers.Known(c.PublicID()) { // It may have moved since it was looked up.
			g.addContainer(now)
		}
	}
	for _, name := range things.Volumes {
		copies := m.Volumes.Copies(name)
		for _, v := range copies {
			if len(copies) == 1 || v.Engine == from {
				g.addVolume(v)
			}
		}
	}
	for _, name := range things.Networks {
		g.addNetwork(name, nil)
	}
	for _, b := range g.bundles {
		slices.SortStableFunc(b.Containers, func(x, y *Container) int { return x.Created.Compare(y.Created) })
		b.blockIfRunning()
	}
	return g.bundles
}

// Placeable returns the subjects of the volumes and networks that have one node, or get one with a container.
func (m *Mover) Placeable(things Things) (subjects []string) {
	for _, name := range things.Volumes {
		_, cache := m.Volumes.Cache(name)
		if copies := m.Volumes.Copies(name); !cache && (len(copies) == 0 || len(copies) == 1 && isSole(copies[0])) {
			subjects = append(subjects, locality.Subject(engine.Volume, name))
		}
	}
	for _, name := range things.Networks {
		if need, _, err := m.Networks.Need(name); err == nil && need.Provide != nil {
			subjects = append(subjects, need.Subject)
		}
	}
	return subjects
}

// isSole is false for a volume that other nodes have too, or of which they can have one that is as good.
func isSole(v *view.Resource) bool { return v.Local && !homes.IsCache(v) }

// gathering is a walk along the ties between things.
type gathering struct {
	*Mover
	bundles []*Bundle
	seen    map[located]bool
	ties    map[*view.Engine]map[string][]*view.Container // the results of tiesOn
}

type located struct {
	subject string
	on      *view.Engine
}

// visit returns the bundle that a thing is to join, or nil if it has joined already.
func (g *gathering) visit(subject string, e *view.Engine) *Bundle {
	if g.seen[located{subject, e}] {
		return nil
	}
	g.seen[located{subject, e}] = true
	at := slices.IndexFunc(g.bundles, func(b *Bundle) bool { return b.From == e })
	if at < 0 {
		at = len(g.bundles)
		g.bundles = append(g.bundles, &Bundle{From: e, Obstacle: view.Reachable(e, subject), wanted: subject})
		g.ties[e] = tiesOn(e)
	}
	return g.bundles[at]
}

func (g *gathering) addContainer(c *view.Container) {
	b := g.visit(locality.Subject(store.ContainerKind, c.Name), c.Engine)
	switch {
	case b == nil:
		return
	case c.State.Running():
		b.running = append(b.running, c.Name)
	case c.Superseded():
		b.block("container %s is kept on node %s only for its files: remove it", c.Name, c.Engine.Name())
		return
	default:
		b.Containers = append(b.Containers, &Container{Container: c})
	}
	for _, name := range c.Volumes {
		if v := homes.On(g.Volumes.Copies(name), c.Engine); v != nil {
			g.addVolume(v)
		} else if !c.State.Running() {
			b.block("container %s has volume %s, which node %s does not show yet: try again", c.Name, name, c.Engine.Name())
		}
	}
	for _, ref := range c.Networks {
		g.addNetwork(ref, c.Engine)
	}
	for _, other := range g.ties[c.Engine][c.ID] {
		if !g.Hidden.Hides(other) {
			g.addContainer(other)
		}
	}
}

// tiesOn returns, by the ID of each container on e, those that it has a link to, shares a namespace with or must be
// beside, and those that need it in one of these ways.
func tiesOn(e *view.Engine) map[string][]*view.Container {
	all, ties := e.Mirror.Containers(), map[string][]*view.Container{}
	for _, c := range all {
		companions := spec.DirectivesOf(c.Labels).Companions()
		if len(c.Shares)+len(c.LinkNames)+len(companions) == 0 {
			continue
		}
		for _, other := range all {
			isLink := func(name string) bool { return strings.HasPrefix(name, other.Name+"/") }
			if slices.Contains(c.Shares, other.ID) || slices.ContainsFunc(c.LinkNames, isLink) ||
				slices.ContainsFunc(companions, other.IsCalled) {
				ties[c.ID], ties[other.ID] = append(ties[c.ID], other), append(ties[other.ID], c)
			}
		}
	}
	return ties
}

func (g *gathering) addVolume(v *view.Resource) {
	if !isSole(v) {
		return
	}
	b := g.visit(locality.Subject(engine.Volume, v.Name), v.Engine)
	if b == nil {
		return
	}
	b.Volumes = append(b.Volumes, &Volume{Resource: v})
	g.judgeVolume(b, v)
	g.addUsers(g.Containers.UsingVolume(v.Name), v.Engine)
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
		if b := g.visit(need.Subject, e); b != nil {
			if b.Networks = append(b.Networks, name); !movable {
				b.block("%s stays on node %s, as it was made for that node, or not through a manager", need.Subject, e.Name())
			}
			g.addUsers(g.Containers.UsingNetwork(name), e)
		}
	}
	if from != nil && movable { // A container can be older than its network, which may then be on another node.
		if b := g.visit(need.Subject, from); b != nil {
			b.Networks = append(b.Networks, name)
		}
	}
}

func (g *gathering) addUsers(users []*view.Container, on *view.Engine) {
	for _, user := range users {
		if user.Engine == on {
			g.addContainer(user)
		}
	}
}
