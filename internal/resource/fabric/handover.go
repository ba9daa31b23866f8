package fabric

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/store"
)

// handover moves the swarm's leadership away from a node with containers that would be rescheduled. If that node
// failed, the replacements could join no network until the swarm had elected another leader, which takes
// 10 to 20 s.
//
// The only way to move the leadership is to demote the leader. That leaves the swarm with two managers until the
// node has been promoted again, so it is done rarely.
type handover struct {
	members members
	// delay is how long the leader must have had such containers. It lets those that start together finish.
	delay time.Duration
	// rest is the time between a demotion taking effect and the promotion. A swarm takes up to 5 s to notice that
	// a manager has left. It misses an earlier promotion, which then takes effect only half a minute later.
	rest    time.Duration
	limiter *rate.Limiter

	// Only Keep's goroutine uses the remaining fields.
	exposed string    // the leader's node ID, while it has such containers
	since   time.Time // when they were first seen
	// demoted is the ID of the node that has been demoted and must be promoted again.
	demoted           string
	demotedAt, leftAt time.Time
}

func newHandover(m members) handover {
	const tries = 2 // The swarm chooses the next leader, and its first choice may be no better.
	limiter := rate.NewLimiter(rate.Every(10*time.Minute), tries)
	return handover{members: m, delay: 5 * time.Second, rest: 7 * time.Second, limiter: limiter}
}

// leaderToDemote returns the swarm's leader, if now is the time to demote it.
func (h *handover) leaderToDemote(v *swarmState) *swarm.Node {
	leader := v.record.Leader
	if !h.hasBetterLeader(v) {
		h.exposed = ""
		return nil
	}
	if h.exposed != leader {
		h.exposed, h.since = leader, time.Now()
	}
	if time.Since(h.since) < h.delay || !h.limiter.Allow() {
		return nil
	}
	h.demoted, h.demotedAt, h.leftAt = leader, time.Now(), time.Time{}
	n := v.nodes[v.record.Members[leader]]
	h.members.log.Infof("Node %s hands the overlay fabric's leadership on, "+
		"as it runs containers that may have to be rescheduled", n.Description.Hostname)
	return &n
}

// promoteAgain promotes the demoted node when the time has come, and reports whether that is still pending. It
// gives up after timeout. No other role may change until then: a new leader does not know yet which nodes are
// ready, so the swarm would seem to have too few for three managers.
func (h *handover) promoteAgain(ctx context.Context, v *swarmState, timeout time.Duration) (pending bool, err error) {
	e := h.members.engines.ByID(h.demoted)
	n, listed := v.nodes[v.record.Members[h.demoted]]
	switch {
	case e == nil || !e.Healthy() || !listed || n.Spec.Role == swarm.NodeRoleManager || time.Since(h.demotedAt) > timeout:
		h.demoted = ""
		return false, nil
	case n.ManagerStatus != nil: // The demotion has not taken effect yet.
	case h.leftAt.IsZero():
		h.leftAt = time.Now()
	case time.Since(h.leftAt) >= h.rest && n.Status.State == swarm.NodeStateReady:
		err = setRole(ctx, v.control, n, swarm.NodeRoleManager)
	}
	return true, err
}

// hasBetterLeader reports whether the leader has tasks on overlay networks and another manager has none. It is
// false unless all three managers are healthy.
func (h *handover) hasBetterLeader(v *swarmState) (better bool) {
	if len(v.record.Managers) != mostManagers || !h.hasTasksOnOverlays(v.record.Leader) {
		return false
	}
	for id := range v.record.Managers {
		if e := h.members.engines.ByID(id); e == nil || e.Status().Health < 100 || !votes(v.nodes[v.record.Members[id]]) {
			return false
		}
		better = better || !h.hasTasksOnOverlays(id)
	}
	return better
}

func (h *handover) hasTasksOnOverlays(nodeID string) bool {
	e := h.members.engines.ByID(nodeID)
	return e != nil && slices.ContainsFunc(h.members.store.Tasks.OnNode(nodeID), func(task store.Task) bool {
		c := e.Mirror.Container(task.ContainerID)
		// A local network would have pinned the task, so any network of this one is an overlay.
		return task.Running && task.PinReason == "" && c != nil && len(c.Networks) > 0
	})
}
