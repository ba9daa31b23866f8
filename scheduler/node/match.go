package node

// MeetsConstraint reports whether e holds for the node's label of that key or,
// if the key is "node", for its name or ID. A missing label reads as empty.
func (n *Node) MeetsConstraint(e Expression) bool {
	if e.key == "node" {
		return e.holds(e.value.matches(n.Name) || e.value.matches(n.ID))
	}
	return e.holds(e.value.matches(n.Labels[e.key]))
}

// MeetsAffinity reports whether e holds for the node's images if the key is
// "image", for its containers' names and IDs if it is "container", and
// otherwise for its containers' labels of that key. A missing label reads as
// empty.
func (n *Node) MeetsAffinity(e Expression) bool {
	switch e.key {
	case "image":
		return e.holds(n.images.hasMatch(&e.value))
	case "container":
		return e.holds(n.names.hasMatch(&e.value) || n.ids.hasMatch(&e.value))
	default:
		values := n.labels[e.key]
		someLackIt := len(values) < n.Containers()
		return e.holds(values.hasMatch(&e.value) || someLackIt && e.value.matches(""))
	}
}

// MeetsWhitelist reports whether the node's name is among those that e's value
// lists between | signs. As in Classic Swarm, key and operator play no part.
func (n *Node) MeetsWhitelist(e Expression) bool { return e.names.has(n.Name) }

// holds applies the operator: == needs a candidate to match, != needs none to.
func (e Expression) holds(someMatch bool) bool { return someMatch != e.negated }
