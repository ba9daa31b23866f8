package fabric

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/swarm"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// members compares the store's record of the fabric with what the engines say, and ranks the engines by trust.
// It changes no swarm. All the parts of the fabric share it.
type members struct {
	engines  *view.Roster
	store    *store.Store
	log      logrus.FieldLogger
	problems *problems
}

// has reports whether e is an active member.
func (m members) has(e *view.Engine) bool {
	state := e.Status().Swarm
	return state.LocalNodeState == swarm.LocalNodeStateActive && m.store.Fabric.Get().Members[e.ID] == state.NodeID
}

func isInNoSwarm(e *view.Engine) bool {
	return e.Status().Swarm.LocalNodeState == swarm.LocalNodeStateInactive
}

// hasLeft reports whether e has said that it no longer has that node ID in a swarm. An engine whose swarm is
// locked or starting gives no ID, but has not left.
func hasLeft(e *view.Engine, swarmID string) bool {
	state := e.Status().Swarm
	return state.LocalNodeState == swarm.LocalNodeStateInactive || state.NodeID != "" && state.NodeID != swarmID
}

// departed returns the set of members that confirm, when asked now, that they have left. The view of an engine is
// not enough, because it may date from before another primary joined the engine.
func (m members) departed(ctx context.Context, record store.Fabric) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	suspects := slices.DeleteFunc(m.engines.Healthy(), func(e *view.Engine) bool {
		return record.Members[e.ID] == "" || !hasLeft(e, record.Members[e.ID])
	})
	confirmed, _ := fanout.Map(suspects, view.Concurrency, func(e *view.Engine) (bool, error) {
		return e.RefreshInfo(ctx) == nil && hasLeft(e, record.Members[e.ID]), nil
	})
	departed := map[string]bool{}
	for i, e := range suspects {
		departed[e.ID] = confirmed[i]
	}
	return departed
}

// prevails reports whether a condition holds for the most trusted of the ranked engines, or for a majority.
func prevails(ranked []*view.Engine, holds func(*view.Engine) bool) bool {
	count := 0
	for _, e := range ranked {
		if holds(e) {
			count++
		}
	}
	return count > 0 && holds(ranked[0]) || 2*count > len(ranked)
}

// isConfirmedManager reports whether the most trusted of the ranked engines, or a majority, list e as a manager of
// their swarm.
func isConfirmedManager(e *view.Engine, ranked []*view.Engine) bool {
	swarmID := e.Status().Swarm.NodeID
	isE := func(p swarm.Peer) bool { return p.NodeID == swarmID }
	return prevails(ranked, func(other *view.Engine) bool {
		return other == e || slices.ContainsFunc(other.Status().Swarm.RemoteManagers, isE)
	})
}

// newManagers returns the members that have become managers since the record was written. Other members must
// confirm that, because any member knows the swarm's ID and could pose as a manager.
func (m members) newManagers(record store.Fabric) (ids []string) {
	ranked := m.rank(slices.DeleteFunc(m.engines.All(), func(e *view.Engine) bool {
		return record.Members[e.ID] == "" || hasLeft(e, record.Members[e.ID])
	}))
	for _, e := range ranked {
		if !record.Managers[e.ID] && e.Status().Swarm.ControlAvailable && isConfirmedManager(e, ranked) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// firstToAnswer returns the first of the nodes that answers as a manager of the swarm, and its description of it.
func (m members) firstToAnswer(ctx context.Context, nodeIDs []string, swarmID string) (*view.Engine, swarm.Swarm) {
	for _, id := range nodeIDs {
		if e := m.engines.ByID(id); e != nil && e.Healthy() {
			if described, err := ask[swarm.Swarm](ctx, e, "/swarm"); err == nil && described.ID == swarmID {
				return e, described
			}
		}
	}
	return nil, swarm.Swarm{}
}

// rereadAbsent asks the healthy engines that the swarm cannot reach whether they are still in it.
func (m members) rereadAbsent(ctx context.Context, record store.Fabric, nodes map[string]swarm.Node) {
	rereadInfo(ctx, slices.DeleteFunc(m.engines.Healthy(), func(e *view.Engine) bool {
		n := nodes[record.Members[e.ID]]
		return n.Status.State != swarm.NodeStateDown && (n.Spec.Role != swarm.NodeRoleManager || votes(n))
	}))
}

// updated returns the record with the members that the swarm has now. An engine's statement of its node ID in the
// swarm is believed only if no other engine has that ID.
func (m members) updated(record store.Fabric, nodes map[string]swarm.Node, departed map[string]bool) store.Fabric {
	members, taken := map[string]string{}, map[string]bool{}
	for id, swarmID := range record.Members {
		if _, listed := nodes[swarmID]; listed && !departed[id] {
			members[id], taken[swarmID] = swarmID, true
		}
	}
	for _, e := range m.ranked() {
		swarmID := e.Status().Swarm.NodeID
		if _, listed := nodes[swarmID]; listed && !taken[swarmID] && members[e.ID] == "" {
			members[e.ID], taken[swarmID] = swarmID, true
		}
	}
	record.Members, record.Managers = members, map[string]bool{}
	for id, swarmID := range members {
		if nodes[swarmID].Spec.Role == swarm.NodeRoleManager {
			record.Managers[id] = true
		}
	}
	return record
}

// leaderIn returns the node ID of the swarm's leader, if that node is healthy. An unhealthy node that still leads
// has only lost its agent, and its state says nothing about elections.
func (m members) leaderIn(v *swarmState) (nodeID string) {
	for id := range v.record.Managers {
		e, status := m.engines.ByID(id), v.nodes[v.record.Members[id]].ManagerStatus
		if e != nil && e.Healthy() && status != nil && status.Leader {
			return id
		}
	}
	return ""
}

// trusted reports whether an operator has promoted a node, or runs one of Shoal's managers on it.
func (m members) trusted(nodeID string) bool {
	isOnNode := func(manager store.Manager) bool { return manager.ID == nodeID }
	return m.store.Nodes.Settings(nodeID).Promoted || slices.ContainsFunc(m.store.Managers.All(), isOnNode)
}

// ranked returns the healthy engines, with the trusted ones first, and otherwise in the order of their admission.
func (m members) ranked() []*view.Engine { return m.rank(m.engines.Healthy()) }

func (m members) rank(engines []*view.Engine) []*view.Engine {
	places := make(map[*view.Engine][]int, len(engines))
	for _, e := range engines {
		place := []int{1, m.store.Nodes.Seniority(e.ID)}
		if m.trusted(e.ID) {
			place[0] = 0
		}
		places[e] = place
	}
	slices.SortStableFunc(engines, func(a, b *view.Engine) int { return slices.Compare(places[a], places[b]) })
	return engines
}

func (m members) announce(manager *view.Engine) {
	if m.trusted(manager.ID) {
		m.log.Infof("Node %s is a manager of the overlay fabric", manager.Name())
	} else {
		m.log.Warnf("Node %s is a manager of the overlay fabric, and so has power over every engine: "+
			"to choose such nodes yourself, mark three with docker node promote", manager.Name())
	}
}
