package strategy

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Random returns the strategy that gives every node the same chance. The same
// seed gives the same sequence of scores.
func Random(seed uint64) Priority {
	var requests atomic.Uint64
	return Priority{Name: "random", Prepare: func(_ *node.Request, field Field) Scorer {
		request := requests.Load() + 1
		if !field.DryRun {
			request = requests.Add(1)
		}
		// A generator for each request, since one cannot be shared without a lock.
		dice := rand.New(rand.NewPCG(seed, request))
		return func(*node.Node) float64 { return maxScore * dice.Float64() }
	}}
}
