package scheduler

import "github.com/shoal-cluster/shoal/scheduler/node"

// A Prospect says when a node could take a request.
type Prospect int

const (
	// Never means that no container's end would help.
	Never Prospect = iota
	// Later means once some of its containers have ended, or it is healthy again.
	Later
	// Now means that every filter passes it.
	Now
)

// Prospects returns a function that tells req's prospect on a node, by the filters
// alone. It is for one goroutine at a time.
func (s *Scheduler) Prospects(req *node.Request) func(*node.Node) Prospect {
	rules := s.rulesFor(s.withoutUnenforced(req), nil)
	var atBest node.Node
	return func(n *node.Node) Prospect {
		prospect := Now
		for _, r := range rules {
			if r.Met(n) {
				continue
			}
			if prospect == Now {
				prospect, atBest = Later, n.AtBest()
			}
			if !r.Met(&atBest) {
				return Never
			}
		}
		return prospect
	}
}
