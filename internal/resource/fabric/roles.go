package fabric

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	mostManagers = 3
	// barLength is long, because each failed promotion leaves the swarm with an even number of managers for a while.
	barLength = time.Hour

	cannotManage = "it cannot be a manager, as the others did not reach it: open TCP port 2377 between all nodes"
)

// roles chooses the swarm's managers, and checks that their roles take effect. A swarm accepts a promotion at
// once, and reports nothing if the node never starts to vote.
type roles struct {
	members  members
	election *election
	handover handover
	// lostAfter is how long a manager may be away before it is replaced.
	lostAfter time.Duration
	// roleDeadline is how long a healthy node has to take up a new role.
	roleDeadline time.Duration

	// pending says since when each assignment has been without effect. Only Keep's goroutine uses it.
	pending map[assignment]time.Time
	// barred maps a node's ID to the time when it failed to become a manager.
	barred sync.Map
}

// wantedManagers returns the nodes that should manage the swarm: an odd number of the highest ranked. A manager is
// replaced only by a more trusted node, or if it is lost and another node is available.
func (r *roles) wantedManagers(v *swarmState) []*view.Engine {
	var current, candidates, lost []*view.Engine
	var awaited bool // whether a member has gone so recently that it may come back
	for _, e := range r.members.rank(r.members.engines.All()) {
		switch status, member := e.Status(), v.nodes[v.record.Members[e.ID]]; {
		case r.isBarred(e):
		case v.record.Managers[e.ID] && (status.State == view.Healthy || time.Since(status.Since) < r.lostAfter):
			current = append(current, e)
		case v.record.Managers[e.ID]:
			lost = append(lost, e)
		case status.State == view.Healthy && member.Status.State == swarm.NodeStateReady:
			candidates = append(candidates, e)
		case status.State != view.Healthy && member.ID != "" && time.Since(status.Since) < r.lostAfter:
			awaited = true
		}
	}
	best := slices.Concat(current, candidates)
	trusted := slices.DeleteFunc(slices.Clone(best), func(e *view.Engine) bool { return !r.members.trusted(e.ID) })
	others := slices.DeleteFunc(best, func(e *view.Engine) bool { return r.members.trusted(e.ID) })
	if best = slices.Concat(trusted, others, lost); len(best) >= mostManagers {
		return best[:mostManagers]
	}
	// A demotion would interrupt the remaining managers just as the lost node's containers move to them.
	if awaited && len(current) > 1 {
		return current
	}
	return best[:min(len(best), 1)]
}

// arrange makes at most one change to the swarm's roles or members. It first waits until the last change has taken
// effect or is overdue.
func (r *roles) arrange(ctx context.Context, v *swarmState) (changed bool, err error) {
	if pending, err := r.handover.promoteAgain(ctx, v, r.roleDeadline); pending {
		return true, err
	}
	overdue := r.overdue(v.nodes)
	r.barFailedManagers(v, overdue)
	wanted := map[string]*view.Engine{} // by the swarm's IDs
	for _, e := range r.wantedManagers(v) {
		wanted[v.record.Members[e.ID]] = e
	}
	nodeIDs := map[string]string{}
	for id, swarmID := range v.record.Members {
		nodeIDs[swarmID] = id
	}

	var promote, demote, demoteDown, remove *swarm.Node
	for _, swarmID := range slices.Sorted(maps.Keys(v.nodes)) {
		n := v.nodes[swarmID]
		_, belongs := r.members.store.Nodes.Get(nodeIDs[swarmID])
		switch manages, inRaft := n.Spec.Role == swarm.NodeRoleManager, n.ManagerStatus != nil; {
		case manages && wanted[swarmID] == nil && !votes(n):
			demoteDown = &n
		case manages != inRaft && n.Status.State == swarm.NodeStateReady && !overdue[swarmID]:
			return true, nil
		case manages && wanted[swarmID] == nil && len(wanted) > 0:
			demote = &n
		case !manages && wanted[swarmID] != nil:
			promote = &n
		case !manages && !belongs && (nodeIDs[swarmID] != "" || n.Status.State == swarm.NodeStateDown):
			remove = &n
		}
	}
	// In this order, no step needs a larger quorum than can be had.
	switch {
	case demoteDown != nil:
		return true, setRole(ctx, v.control, *demoteDown, swarm.NodeRoleWorker)
	case promote != nil:
		r.members.announce(wanted[promote.ID])
		return true, setRole(ctx, v.control, *promote, swarm.NodeRoleManager)
	case demote != nil:
		return true, r.demote(ctx, v, *demote)
	case remove != nil: // This frees the addresses of its containers.
		call := engine.Call{Method: http.MethodDelete, Path: "/nodes/" + remove.ID, Query: url.Values{"force": {"1"}}}
		_, err := v.control.Fetch(ctx, call)
		return true, err
	}
	if leader := r.handover.leaderToDemote(v); leader != nil {
		return true, r.demote(ctx, v, *leader)
	}
	return false, nil
}

// demote demotes a manager that votes. A leader hands over at once, maybe before it answers, so from now on the
// loss of that node must not be taken for an election. The price is that an election goes unnoticed if the leader
// dies just before.
func (r *roles) demote(ctx context.Context, v *swarmState, n swarm.Node) error {
	if n.ID == v.record.Members[v.record.Leader] {
		r.election.setLeader(nil)
	}
	return setRole(ctx, v.control, n, swarm.NodeRoleWorker)
}

type assignment struct {
	swarmID string
	role    swarm.NodeRole
}

// votes reports whether a node counts towards its swarm's quorum.
func votes(n swarm.Node) bool {
	return n.ManagerStatus != nil && n.ManagerStatus.Reachability == swarm.ReachabilityReachable
}

// overdue returns the set of swarm node IDs whose roles have been without effect for roleDeadline.
func (r *roles) overdue(nodes map[string]swarm.Node) map[string]bool {
	pending, overdue := map[assignment]time.Time{}, map[string]bool{}
	for _, n := range nodes {
		manages := n.Spec.Role == swarm.NodeRoleManager
		if manages && votes(n) || !manages && n.ManagerStatus == nil {
			continue
		}
		key := assignment{n.ID, n.Spec.Role}
		since := cmp.Or(r.pending[key], time.Now())
		pending[key], overdue[n.ID] = since, time.Since(since) >= r.roleDeadline
	}
	r.pending = pending
	return overdue
}

// isBarred reports whether e must not be a manager. A bar ends when the engine reconnects, because the cause may
// have been fixed.
func (r *roles) isBarred(e *view.Engine) bool {
	value, _ := r.barred.Load(e.ID)
	at, _ := value.(time.Time)
	return time.Since(at) < barLength && at.After(e.Status().Since)
}

// barFailedManagers bars the managers that are overdue although their nodes are healthy.
func (r *roles) barFailedManagers(v *swarmState, overdue map[string]bool) {
	for id := range v.record.Managers {
		e := r.members.engines.ByID(id)
		if e != nil && overdue[v.record.Members[id]] && e.Healthy() &&
			time.Since(e.Status().Since) >= r.roleDeadline && !r.isBarred(e) {
			r.members.log.Warnf("Node %s loses its seat in the overlay fabric: %s", e.Name(), cannotManage)
			r.barred.Store(e.ID, time.Now())
		}
	}
}
