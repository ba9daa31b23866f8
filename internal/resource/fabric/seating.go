package fabric

import (
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
)

const (
	// barLength is long, as each try leaves the swarm with an even number of managers for a while.
	barLength = time.Hour

	cannotManage = "it cannot be a manager, as the others did not reach it: open TCP port 2377 between all nodes"
)

// seating follows whether roles take effect. A swarm accepts a promotion at once, and says
// nothing if the node never takes its seat.
type seating struct {
	mu      sync.Mutex
	pending map[assignment]time.Time // since when each has been without effect
	barred  map[string]time.Time     // by node ID, when it failed as a manager
}

type assignment struct {
	swarmID string
	role    swarm.NodeRole
}

// votes reports whether a node counts towards its swarm's quorum.
func votes(n swarm.Node) bool {
	return n.ManagerStatus != nil && n.ManagerStatus.Reachability == swarm.ReachabilityReachable
}

// overdue returns the set of the swarm's IDs whose roles have been without effect for that long.
func (s *seating) overdue(nodes map[string]swarm.Node, deadline time.Duration) map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending, overdue := map[assignment]time.Time{}, map[string]bool{}
	for _, n := range nodes {
		if manages := n.Spec.Role == swarm.NodeRoleManager; manages && votes(n) || !manages && n.ManagerStatus == nil {
			continue
		}
		key := assignment{n.ID, n.Spec.Role}
		since, known := s.pending[key]
		if !known {
			since = time.Now()
		}
		pending[key], overdue[n.ID] = since, time.Since(since) >= deadline
	}
	s.pending = pending
	return overdue
}

func (s *seating) bar(e *engine.Engine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.barred == nil {
		s.barred = map[string]time.Time{}
	}
	s.barred[e.ID] = time.Now()
}

// isBarred reports whether e is to be no manager. One that has reconnected may have been mended.
func (s *seating) isBarred(e *engine.Engine) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.barred[e.ID]
	return time.Since(at) < barLength && at.After(e.Status().Since)
}

// barFailedManagers bars the managers that are well, and overdue all the same.
func (f *Fabric) barFailedManagers(v *view, overdue map[string]bool) {
	for id := range v.record.Managers {
		e := f.engines.ByID(id)
		if e != nil && overdue[v.record.Members[id]] && e.Healthy() && time.Since(e.Status().Since) >= f.roleDeadline && !f.seating.isBarred(e) {
			f.log.Warnf("Node %s loses its seat in the overlay fabric: %s", e.Name(), cannotManage)
			f.seating.bar(e)
		}
	}
}
