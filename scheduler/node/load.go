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

// SetLoad records what was just measured to be in use on the node.
func (n *Node) SetLoad(used Resources) { n.measured, n.estimatedThen = used, n.estimated }

// Load returns the last measurement, plus the estimate for the containers that came
// after it, so that a burst does not all go to the node that was idlest. Without a
// measurement it equals [Node.Estimated].
func (n *Node) Load() Resources {
	since := n.estimated.minus(n.estimatedThen)
	return n.measured.plus(Resources{NanoCPUs: max(since.NanoCPUs, 0), Memory: max(since.Memory, 0)})
}
