package node

import (
	"fmt"
	"slices"
)

// namedPorts is the most fixed ports for which each gets its own binding, so that a refusal can name the port.
const namedPorts = 16

// A Binding is a port that a request wants, with what the rest of the request
// takes from the same range.
type Binding struct {
	port      Port
	ownFixed  portList
	ownRanges int
	// wantsAll makes it stand for all of ownFixed, which may be thousands.
	wantsAll bool
}

// Bindings prepares r's ports to be checked against many nodes.
//
// The fixed ports come first, and are checked against the node alone: if they
// contradict each other no node is better than another, and the engine will
// say so. A range has to make do with what the bindings before it leave.
func (r *Request) Bindings() []Binding {
	own := newPortSet(r.Ports)
	own.fixed = slices.Compact(own.fixed)

	var bindings []Binding
	if len(own.fixed) > namedPorts {
		bindings = append(bindings, Binding{port: own.fixed[0], ownFixed: own.fixed, wantsAll: true})
	} else {
		for _, p := range own.fixed {
			bindings = append(bindings, Binding{port: p})
		}
	}
	for i, p := range own.ranges {
		bindings = append(bindings, Binding{port: p, ownFixed: own.fixed, ownRanges: own.ranges[:i].countOverlapping(p)})
	}
	return bindings
}

// String returns the wanted port as [Port.String] does.
func (b Binding) String() string {
	if b.wantsAll {
		return fmt.Sprintf("%s or one of %d others", b.port, len(b.ownFixed)-1)
	}
	return b.port.String()
}

// CanBind reports whether the node's containers are sure to leave a port for
// b. Released containers do not count.
func (n *Node) CanBind(b Binding) bool { return b.fitsBeside(&n.heldPorts, &portSet{}) }

// CanBindUncontested reports whether b would have a port even if the node's
// released containers all started again.
func (n *Node) CanBindUncontested(b Binding) bool {
	return b.fitsBeside(&n.heldPorts, &n.releasedPorts)
}

// fitsBeside assumes the worst of each overlapping range: that it takes one of
// b's free ports.
func (b Binding) fitsBeside(held, released *portSet) bool {
	if b.wantsAll {
		return !b.ownFixed.takesAnyOf(held) && !b.ownFixed.takesAnyOf(released)
	}
	rivals := b.ownRanges + held.ranges.countOverlapping(b.port) + released.ranges.countOverlapping(b.port)
	width := int(b.port.Last) - int(b.port.First) + 1
	if width > rivals+len(held.fixed)+len(released.fixed)+len(b.ownFixed) {
		return true // wherever they are
	}
	free := 0
	candidate := b.port
	for number := int(b.port.First); number <= int(b.port.Last) && free <= rivals; number++ {
		candidate.First, candidate.Last = uint16(number), uint16(number)
		if !held.fixed.takes(candidate) && !released.fixed.takes(candidate) && !b.ownFixed.takes(candidate) {
			free++
		}
	}
	return free > rivals
}
