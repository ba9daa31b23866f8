package simulate

import (
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A placement is a container and its node.
type placement struct {
	node      *node.Node
	container *node.Container
}

// A change is the start of a container, or its end.
type change struct {
	placement
	ended bool
}

// A peak finds the first moment at which the fleet is at its fullest. While a fleet fills, every placement is a new
// peak, so it copies no nodes then. It keeps the changes that came after, and undoes them at the end.
type peak struct {
	at       time.Duration
	fullness float64
	since    []change

	used, capacity node.Resources
	usedGPUs, gpus int
}

// include counts an empty node into the fleet.
func (p *peak) include(n *node.Node) {
	p.capacity, p.gpus = p.capacity.Plus(n.Capacity), p.gpus+len(n.GPUs)
}

// apply makes a change to its node, and makes this moment the peak if the fleet is fuller than it has been so far.
func (p *peak) apply(c change, now time.Duration) {
	sign, do := 1, c.node.Add
	if c.ended {
		sign, do = -1, c.node.Remove
	}
	do(c.container)
	estimate := c.container.Estimate()
	p.used.NanoCPUs += int64(sign) * estimate.NanoCPUs
	p.used.Memory += int64(sign) * estimate.Memory
	p.usedGPUs += sign * c.container.GPUs.On(c.node)

	// The sum of the three shares. It orders moments as their mean would, with GPUs in the fleet or without.
	if f := 2*fullness(p.used, p.capacity) + share(p.usedGPUs, p.gpus); f > p.fullness {
		p.at, p.fullness, p.since = now, f, p.since[:0]
	} else {
		p.since = append(p.since, c)
	}
}

// rewind puts the nodes back as they were at the peak. Nothing may be placed after it.
func (p *peak) rewind() {
	for _, c := range slices.Backward(p.since) {
		if c.ended {
			c.node.Add(c.container)
		} else {
			c.node.Remove(c.container)
		}
	}
}
