// Package inventory is the cluster's indexed view of its containers. A lookup
// costs at most the logarithm of their number, and nothing here does I/O.
package inventory

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Inventory indexes containers by their IDs, names and labels, and by what they use. It is safe for concurrent use.
type Inventory struct {
	mu                                      sync.RWMutex
	ids, aliases, swarmIDs, linkNames       tree
	names, images, volumes, networks, binds lookup
	labels                                  map[string]lookup // by key
}

// New returns an empty inventory.
func New() *Inventory {
	return &Inventory{
		ids: newTree(), aliases: newTree(), swarmIDs: newTree(), linkNames: newTree(),
		names: lookup{}, images: lookup{}, volumes: lookup{}, networks: lookup{}, binds: lookup{},
		labels: map[string]lookup{},
	}
}

// Replace swaps one reading of a container for the next. Either may be nil.
func (v *Inventory) Replace(was, is *view.Container) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forEachEntry(was, index.remove)
	v.forEachEntry(is, index.add)
}

func (v *Inventory) forEachEntry(c *view.Container, do func(index, string, *view.Container)) {
	if c == nil {
		return
	}
	each := func(x index, values ...string) {
		for _, value := range values {
			do(x, value, c)
		}
	}
	each(v.ids, c.ID)
	if c.Alias != "" {
		each(v.aliases, c.Alias)
	}
	each(v.names, c.Name)
	each(v.names, c.LinkNames...)
	each(v.linkNames, c.LinkNames...)
	each(v.images, c.ImageID)
	each(v.volumes, c.Volumes...)
	each(v.networks, c.Networks...)
	each(v.binds, c.Binds...)
	if id, has := c.Labels[label.SwarmID]; has {
		each(v.swarmIDs, id)
	}
	for key, value := range c.Labels {
		if v.labels[key] == nil {
			v.labels[key] = lookup{}
		}
		if each(v.labels[key], value); len(v.labels[key]) == 0 {
			delete(v.labels, key)
		}
	}
}

// Named returns a container that has the name, or nil.
func (v *Inventory) Named(name string) *view.Container {
	if named := v.AllNamed(name); len(named) > 0 {
		return named[0]
	}
	return nil
}

// AllNamed returns the containers that have the name. There is seldom more than one.
func (v *Inventory) AllNamed(name string) []*view.Container { return v.sorted(v.names.equal(name)) }

// UsingImage returns the containers whose image has the given ID on their engine. They are not sorted, since they
// may be all the cluster's containers.
func (v *Inventory) UsingImage(id string) []*view.Container { return v.collect(v.images.equal(id)) }

// UsingVolume returns the containers that mount a volume of that name.
func (v *Inventory) UsingVolume(name string) []*view.Container {
	return v.sorted(v.volumes.equal(name))
}

// UsingNetwork returns the containers that refer to a network by ref.
func (v *Inventory) UsingNetwork(ref string) []*view.Container {
	return v.sorted(v.networks.equal(ref))
}

// UsingPath returns the containers that bind a path of their host.
func (v *Inventory) UsingPath(path string) []*view.Container { return v.sorted(v.binds.equal(path)) }

// Labelled returns the containers that have a label with the value.
func (v *Inventory) Labelled(key, value string) []*view.Container {
	return v.sorted(func(yield func(*view.Container) bool) { v.labels[key][value].all(yield) })
}

// WithID returns the containers that have an ID on their engine. There are several only if an engine was cloned, or
// has joined twice.
func (v *Inventory) WithID(id string) []*view.Container { return v.collect(v.ids.equal(id)) }

// Known returns the containers that clients know by a whole ID. There are several only if WithID can have several.
func (v *Inventory) Known(id string) []*view.Container {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.withIDPrefix(id)
}

// withIDPrefix returns the containers that clients can mean by the beginning of an ID, or two of them if there are
// more. The ID that a moved container has on its engine counts too, as that is what it can find out about itself.
// The caller holds v.mu.
func (v *Inventory) withIDPrefix(prefix string) (found []*view.Container) {
	for _, x := range []tree{v.aliases, v.ids} {
		for c := range x.prefixed(prefix) {
			if x == v.ids && c.Superseded() || v.standsBy(c) || slices.Contains(found, c) {
				continue
			}
			if found = append(found, c); len(found) > 1 && !engine.IsID(prefix) {
				return found
			}
		}
	}
	return found
}

// standsBy reports whether c is a copy that has yet to take over from its original. The caller holds v.mu.
func (v *Inventory) standsBy(c *view.Container) bool {
	if past := c.Past(); past != nil && !c.HasStarted() && !c.Superseded() {
		for original := range v.ids.equal(past.Original) {
			if awaits(c, original) {
				return true
			}
		}
	}
	return false
}

// awaits reports whether c has yet to take over from the other container. The view of a node that is down may show an
// original long after its replacement has started.
func awaits(c, other *view.Container) bool {
	return c.Replaces(other) && !other.Superseded() && (!c.HasStarted() || other.Engine.Healthy())
}

// LinkedFrom returns the containers that the named one has a --link to.
func (v *Inventory) LinkedFrom(name string) []*view.Container {
	return v.collect(v.linkNames.prefixed(name + "/"))
}

// collect runs a search with the lock held. The search must not touch an index before it is run.
func (v *Inventory) collect(search iter.Seq[*view.Container]) []*view.Container {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(search)
}

// sorted is collect in the order of the IDs. It sorts after it has released the lock, since one label or path may be
// on every container.
func (v *Inventory) sorted(search iter.Seq[*view.Container]) []*view.Container {
	found := v.collect(search)
	slices.SortFunc(found, byID)
	return found
}

// Find returns the container that a client means by ref: in this order, an ID,
// a name, a node and a name with a slash between, or the beginning of an ID or
// of a Swarm ID.
func (v *Inventory) Find(ref string) (*view.Container, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	name := strings.TrimPrefix(ref, "/")
	if engine.IsID(ref) {
		if found := v.withIDPrefix(ref); len(found) > 0 {
			return oneOf(ref, found)
		}
	}
	if found := slices.SortedFunc(v.names[name].all, byID); len(found) > 0 {
		return oneOf(name, found)
	}
	if node, name, qualified := strings.Cut(name, "/"); qualified {
		for c := range v.names[name].all {
			if c.Engine.Name() == node || c.Engine.ID == node {
				return c, nil
			}
		}
	}
	if ref != "" {
		for _, matches := range [][]*view.Container{v.withIDPrefix(ref), current(v.swarmIDs.prefixed(ref))} {
			if len(matches) > 1 {
				return nil, fault.Invalid("multiple IDs found with provided prefix: %s", ref)
			} else if len(matches) == 1 {
				return matches[0], nil
			}
		}
	}
	return nil, fault.NotFound("No such container: %s", ref)
}

// oneOf chooses among containers that share a name or an ID, which happens when containers are made directly on the
// engines, or a machine is cloned. If only one is on a healthy node, it wins.
func oneOf(ref string, named []*view.Container) (*view.Container, error) {
	named = current(slices.Values(named))
	reachable := slices.DeleteFunc(slices.Clone(named), func(c *view.Container) bool { return !c.Engine.Healthy() })
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(reachable) == 1:
		return reachable[0], nil
	}
	var choices []string
	for _, c := range named {
		choices = append(choices, c.Engine.Name()+"/"+c.Name)
	}
	slices.Sort(choices)
	return nil, fault.Invalid("%d nodes have a container named %s: say %s", len(named), ref, strings.Join(choices, " or "))
}

// current leaves out the containers that only share their identity with another: those that were superseded, and a
// replacement that has not taken over yet. If that would leave none, it returns all.
func current(containers iter.Seq[*view.Container]) []*view.Container {
	const plenty = 256 // this many are ambiguous, whichever are left out
	all := first(plenty, containers)
	if len(all) < 2 {
		return all
	}
	leftOut := func(c *view.Container) bool {
		return c.Superseded() || slices.ContainsFunc(all, func(other *view.Container) bool { return awaits(c, other) })
	}
	if kept := slices.DeleteFunc(slices.Clone(all), leftOut); len(kept) > 0 {
		return kept
	}
	return all
}

// first returns the first n containers, or all if there are fewer.
func first(n int, containers iter.Seq[*view.Container]) (found []*view.Container) {
	for c := range containers {
		if found = append(found, c); len(found) == n {
			break
		}
	}
	return found
}
