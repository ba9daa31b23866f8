// Package node holds what the scheduler knows of a node and of a request.
//
// A [Node] keeps running totals and indexes of its containers, so that its
// queries allocate nothing and need not visit them. The package does no I/O
// and takes no locks: whoever changes a Node must keep its readers out.
package node

import "slices"

// A Node is an engine that containers can be placed on. The zero value is a
// node with no containers. Its exported fields may be changed at any time
// between two scheduling decisions; the Node must not be copied once used.
type Node struct {
	ID, Name   string
	Labels     map[string]string
	Platforms  []Platform // all that it can run, natively or not
	APIVersion string     // the newest Docker API that it speaks, such as "1.44"
	Health     int        // from 0, unusable, to 100
	Cordoned   bool       // an operator keeps new containers from it
	Failing    bool       // it answers, but has lately failed to create or start containers
	Capacity   Resources  // overcommit included
	GPUs       []GPU

	reserved, estimated      Resources
	reading                  Reading
	estimatedThen            Resources // when the reading was taken
	heldPorts, releasedPorts portSet
	heldGPUs, releasedGPUs   gpuReservations
	groups                   index            // one entry for each member that is not released
	ids, names               index            // one entry a container, even an empty one
	labels                   map[string]index // the containers' label values, by key
	images                   index
	superseded               int
}

// A Platform is an operating system and an architecture, spelled as GOOS and
// GOARCH are, and a variant of that architecture such as "v7", if one is known.
type Platform struct{ OS, Architecture, Variant string }

// Runs reports whether a machine of platform p can run a program made for want. An empty
// field of want accepts any, and a variant runs those before it.
func (p Platform) Runs(want Platform) bool {
	return (want.OS == "" || want.OS == p.OS) && (want.Architecture == "" || want.Architecture == p.Architecture) &&
		(p.Variant == "" || want.Variant <= p.Variant)
}

// A Container is what a container takes from its node and shows to
// affinities. It must not change while it is on a Node: remove it and add
// another.
type Container struct {
	ID   string // empty while the create is in flight
	Name string // without a leading slash
	// Alias, if set, is another name or ID by which affinities know it.
	Alias     string
	Labels    map[string]string
	Resources Resources
	Ports     []Port
	GPUs      GPUs
	// Group is shared by the containers that are to be spread out together.
	Group string

	// Superseded marks a container that is kept only for its files. It can be
	// referred to, but does not count among the node's containers.
	Superseded bool
	// Released marks a container that has exited. It holds no resources, and
	// its ports and GPUs are avoided but not refused.
	Released bool
	// Stopped marks one that has exited, and that its engine will start again. It holds
	// its resources and GPUs. Its ports are only avoided, since no engine binds one twice.
	Stopped bool
}

// Add records that c is on the node, whether or not it fits.
func (n *Node) Add(c *Container) {
	n.ids = n.ids.with(c.ID)
	if n.names = n.names.with(c.Name); c.Alias != "" {
		n.names = n.names.with(c.Alias)
	}
	if c.Superseded {
		n.superseded++
	}
	if n.labels == nil {
		n.labels = make(map[string]index)
	}
	for key, value := range c.Labels {
		n.labels[key] = n.labels[key].with(value)
	}

	n.portsLike(c).add(c.Ports)
	if c.Released {
		n.releasedGPUs = n.releasedGPUs.with(c)
		return
	}
	n.heldGPUs = n.heldGPUs.with(c)
	n.groups = n.groups.with(c.Group)
	if c.ID == "" { // One with an ID may only be coming back from a Remove, to record a change.
		n.forgetDepartures()
	}
	n.reserved, n.estimated = n.reserved.Plus(c.Resources), n.estimated.Plus(c.Estimate())
}

// Remove undoes one earlier Add of c.
func (n *Node) Remove(c *Container) {
	n.ids = n.ids.without(c.ID)
	if n.names = n.names.without(c.Name); c.Alias != "" {
		n.names = n.names.without(c.Alias)
	}
	if c.Superseded {
		n.superseded--
	}
	for key, value := range c.Labels {
		if rest := n.labels[key].without(value); len(rest) > 0 {
			n.labels[key] = rest
		} else {
			delete(n.labels, key)
		}
	}

	n.portsLike(c).remove(c.Ports)
	if c.Released {
		n.releasedGPUs = n.releasedGPUs.without(c)
		return
	}
	n.heldGPUs = n.heldGPUs.without(c)
	n.groups = n.groups.without(c.Group)
	n.reserved, n.estimated = n.reserved.minus(c.Resources), n.estimated.minus(c.Estimate())
}

// portsLike returns the set that c's ports belong in.
func (n *Node) portsLike(c *Container) *portSet {
	if c.Released || c.Stopped {
		return &n.releasedPorts
	}
	return &n.heldPorts
}

// AtBest returns the node as it would be if it were healthy, not cordoned, and had no containers. The
// result is for reading only.
func (n *Node) AtBest() Node {
	return Node{
		ID: n.ID, Name: n.Name, Labels: n.Labels, Platforms: n.Platforms, APIVersion: n.APIVersion,
		Health: 100, Capacity: n.Capacity, GPUs: n.GPUs, images: n.images,
	}
}

// SetImages replaces the references that image affinities are matched against:
// each image's ID, its repo:tag names and their bare repos. It copies refs.
func (n *Node) SetImages(refs []string) {
	sorted := slices.Clone(refs)
	slices.Sort(sorted)
	n.images = slices.Compact(sorted)
}

// HasImage reports whether the node could start a container from image without
// fetching it.
func (n *Node) HasImage(image Image) bool {
	if len(image.Refs) == 0 {
		return n.images.has(image.Name)
	}
	return slices.ContainsFunc(image.Refs, n.images.has)
}

// Reserved returns what the node's containers hold. It may exceed Capacity,
// because containers can be made and started without asking the scheduler.
func (n *Node) Reserved() Resources { return n.reserved }

// Free returns what is left to reserve, which is negative on an overbooked node.
func (n *Node) Free() Resources { return n.Capacity.minus(n.reserved) }

// Members returns how many containers of a group the node has, not counting released ones.
func (n *Node) Members(group string) int { return n.groups.count(group) }

// Containers returns how many containers the node has, released and in-flight
// ones included.
func (n *Node) Containers() int { return len(n.ids) - n.superseded }

// Active returns how many containers the node has that are not released.
func (n *Node) Active() int { return len(n.groups) }

// Holds reports whether the container that d refers to is on the node.
func (n *Node) Holds(d Dependency) bool {
	if d.ID == "" {
		return n.names.has(d.Name)
	}
	return n.ids.has(d.ID)
}
