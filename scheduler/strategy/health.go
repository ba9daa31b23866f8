package strategy

import (
	"strconv"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Healthiest returns the priority that scores a node by its health, so that one that has begun to fail
// gets only what no sound one can take.
func Healthiest() Priority {
	return Priority{Name: "health", Tier: Health, Key: byNodeAlone, Prepare: func(*node.Request, Field) Scorer {
		return func(n *node.Node) float64 { return float64(n.Health) }
	}}
}

// MemoryPressure returns the priority that scores 0 on a node that is nearly out of memory, and 100 elsewhere.
// A container with no limits has had no filter find it room, so for one, memory that is reserved is taken too.
func MemoryPressure() Priority {
	key := func(req *node.Request) string { return strconv.FormatBool(unlimited(req)) }
	return Priority{Name: "memory-pressure", Tier: Memory, Key: key, Prepare: func(req *node.Request, _ Field) Scorer {
		unchecked := unlimited(req)
		return func(n *node.Node) float64 {
			if n.LowOnMemory() || unchecked && node.NearlyAll(n.Reserved().Memory, n.Capacity.Memory) {
				return 0
			}
			return maxScore
		}
	}}
}
