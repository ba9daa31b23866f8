package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// MeasuredLoad returns the priority that is [LeastRequested] on what is really in use,
// for fleets where nobody sets limits. See [node.Node.Load].
func MeasuredLoad() Priority { return byShares("measured-load", (*node.Node).Load, meanFree) }
