package node

import (
	"cmp"
	"math"
	"time"
)

// What a container that reserves nothing is assumed to use, as in Kubernetes.
// Without that, no number of them would make a node look any fuller.
const (
	assumedNanoCPUs = nanosPerCPU / 10
	assumedMemory   = 200 << 20
)

// Estimate returns what c is expected to use: what it reserves, or else 0.1 CPU and
// 200 MiB. Estimates rank nodes, and never refuse one.
func (c *Container) Estimate() Resources {
	return Resources{
		NanoCPUs: cmp.Or(c.Resources.NanoCPUs, assumedNanoCPUs),
		Memory:   cmp.Or(c.Resources.Memory, assumedMemory),
	}
}

// Estimated returns the sum of the estimates of the containers that are not released.
func (n *Node) Estimated() Resources { return n.estimated }

// A Reading is the shares of a machine's CPU and memory that were measured to be in use, each from 0 to 1.
type Reading struct {
	CPU, Memory float64
	// Span is the time since the reading before. Zero means that this one is to stand alone.
	Span time.Duration
}

// Of returns those shares of an amount.
func (r Reading) Of(all Resources) Resources {
	return Resources{NanoCPUs: int64(r.CPU * float64(all.NanoCPUs)), Memory: int64(r.Memory * float64(all.Memory))}
}

const (
	// nearlyAll is the share of memory from which a node counts as full.
	nearlyAll = 0.9
	// cpuWindow is about how much time the CPU load is averaged over.
	cpuWindow = 10 * time.Second
)

// SetLoad records what was just measured on the node. CPU is averaged over recent readings, since starting a container
// is itself a spike, and no two nodes are read at the same moment. The estimates give way to it at the same pace.
func (n *Node) SetLoad(r Reading) {
	n.reading.Memory, n.estimatedThen.Memory = r.Memory, n.estimated.Memory
	kept := 0.0
	if r.Span > 0 {
		kept = math.Exp(-r.Span.Seconds() / cpuWindow.Seconds())
	}
	n.reading.CPU = r.CPU + kept*(n.reading.CPU-r.CPU)
	n.estimatedThen.NanoCPUs = n.estimated.NanoCPUs + int64(kept*float64(n.estimatedThen.NanoCPUs-n.estimated.NanoCPUs))
}

// LowOnMemory reports whether nearly all of the machine's memory was in use when it was last measured.
func (n *Node) LowOnMemory() bool { return n.reading.Memory >= nearlyAll }

// NearlyAll reports whether some memory is nine tenths of the total, or more.
func NearlyAll(used, total int64) bool { return used > 0 && float64(used) >= nearlyAll*float64(total) }

// Load returns what was measured, plus the estimate for the containers that came after, so that a burst does not all
// go to the node that was idlest. A reading is taken as a share of Capacity, so that a machine that is used up looks
// full whatever the overcommit. Without one, Load equals [Node.Estimated].
func (n *Node) Load() Resources {
	since := n.estimated.minus(n.estimatedThen)
	return n.reading.Of(n.Capacity).Plus(Resources{NanoCPUs: max(since.NanoCPUs, 0), Memory: max(since.Memory, 0)})
}

// forgetDepartures makes the next container count in full towards the load. Otherwise a large one that has left
// since the reading would hide a burst.
func (n *Node) forgetDepartures() {
	n.estimatedThen.NanoCPUs = min(n.estimatedThen.NanoCPUs, n.estimated.NanoCPUs)
	n.estimatedThen.Memory = min(n.estimatedThen.Memory, n.estimated.Memory)
}

// Expected returns the larger of [Node.Load] and [Node.Reserved], since a container that is idle now may
// come to use all that it has reserved.
func (n *Node) Expected() Resources {
	load := n.Load()
	return Resources{NanoCPUs: max(load.NanoCPUs, n.reserved.NanoCPUs), Memory: max(load.Memory, n.reserved.Memory)}
}
