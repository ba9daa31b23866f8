package strategy

import (
	"math"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// BalancedAllocation returns the priority that favours a node whose CPU and memory
// would be equally full, so that neither is stranded. It scores 0 where one would be
// used up, and is meant to go with [LeastRequested].
func BalancedAllocation() Priority {
	return byShares("balanced-allocation", (*node.Node).Estimated, func(cpu, memory float64) float64 {
		if max(cpu, memory) == 1 {
			return 0
		}
		return 1 - math.Abs(cpu-memory)
	})
}
