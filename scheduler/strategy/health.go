package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// Healthiest returns the priority that scores a node by its health, so that one that has begun to fail
// gets only what no sound one can take.
func Healthiest() Priority {
	return Priority{Name: "health", Tier: Health, Key: byNodeAlone, Prepare: func(*node.Request, Field) Scorer {
		return func(n *node.Node) float64 { return float64(n.Health) }
	}}
}

// MemoryPressure returns the priority that scores 0 on a node that is nearly out of memory, and 100 elsewhere.
//
// No filter keeps a container with no limits from a node whose memory is nearly all reserved, so that scores 0 too.
// It comes after locality, since a sidecar belongs beside its database however much that has reserved.
func MemoryPressure() Priority {
	reserved := func(n *node.Node) bool { return node.NearlyAll(n.Reserved().Memory, n.Capacity.Memory) }
	p := avoiding("memory-pressure", Memory, (*node.Node).LowOnMemory)
	p.Then = []Priority{onlyIf(unlimited, avoiding("reserved-memory", ReservedMemory, reserved))}
	return p
}

func avoiding(name string, tier Tier, avoid func(*node.Node) bool) Priority {
	return Priority{Name: name, Tier: tier, Key: byNodeAlone, Prepare: func(*node.Request, Field) Scorer {
		return func(n *node.Node) float64 {
			if avoid(n) {
				return 0
			}
			return maxScore
		}
	}}
}
