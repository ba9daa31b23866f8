package node

import "cmp"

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

// SetLoad records what was just measured to be in use on the node. hostMemory is what its machine really has,
// which with overcommit is not its Capacity.
func (n *Node) SetLoad(used Resources, hostMemory int64) {
	n.measured, n.estimatedThen, n.lowOnMemory = used, n.estimated, NearlyAll(used.Memory, hostMemory)
}

// LowOnMemory reports whether nearly all of the machine's memory was in use when it was last measured.
func (n *Node) LowOnMemory() bool { return n.lowOnMemory }

// NearlyAll reports whether some memory is nine tenths of the total, or more.
func NearlyAll(used, total int64) bool { return used > 0 && used >= total-total/10 }

// Load returns the last measurement, plus the estimate for the containers that came
// after it, so that a burst does not all go to the node that was idlest. Without a
// measurement it equals [Node.Estimated].
func (n *Node) Load() Resources {
	since := n.estimated.minus(n.estimatedThen)
	return n.measured.Plus(Resources{NanoCPUs: max(since.NanoCPUs, 0), Memory: max(since.Memory, 0)})
}

// Expected returns the larger of [Node.Load] and [Node.Reserved], since a container that is idle now may
// come to use all that it has reserved.
func (n *Node) Expected() Resources {
	load := n.Load()
	return Resources{NanoCPUs: max(load.NanoCPUs, n.reserved.NanoCPUs), Memory: max(load.Memory, n.reserved.Memory)}
}
