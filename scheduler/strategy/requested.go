package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// LeastRequested returns the priority that scores a node by the mean of the shares of
// its CPU and memory that would stay free.
func LeastRequested() Priority {
	return byShares("least-requested", (*node.Node).Estimated, meanFree)
}

// MostRequested returns the priority that scores a node by the mean of the shares of
// its CPU and memory that would be taken.
func MostRequested() Priority {
	return byShares("most-requested", (*node.Node).Estimated, func(cpu, memory float64) float64 {
		return (cpu + memory) / 2
	})
}

func meanFree(cpu, memory float64) float64 { return 1 - (cpu+memory)/2 }

// byShares returns a priority that rates, from 0 to 1, the shares of a node's CPU and
// memory that would be in use with the request on it.
func byShares(name string, inUse func(*node.Node) node.Resources, rate func(cpu, memory float64) float64) Priority {
	return Priority{Name: name, Key: byResources, Prepare: func(req *node.Request, _ Field) Scorer {
		want := req.Estimate()
		return func(n *node.Node) float64 {
			used := inUse(n)
			cpu := share(used.NanoCPUs+want.NanoCPUs, n.Capacity.NanoCPUs)
			return maxScore * rate(cpu, share(used.Memory+want.Memory, n.Capacity.Memory))
		}
	}}
}

// share is at most 1: estimates can add up to more than a node has.
func share(used, capacity int64) float64 {
	if used >= capacity {
		return 1
	}
	return float64(used) / float64(capacity)
}
