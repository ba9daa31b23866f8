package fabric

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/store"
)

// handover moves the swarm's leadership away from containers that would be rescheduled. Were
// both lost at once, the replacements could join no network until the swarm had elected
// another leader, which takes it 10 to 20 s.
//
// The only way to move it is to demote the leader, which leaves the swarm with two managers
// until that node has been promoted again. So it is done seldom.
type handover struct {
	// settle is how long the need must last, so that containers that start together are done.
	settle time.Duration
	// rest is how long a seat stays empty. A swarm notes that a manager has left up to 5 s after
	// it has. A promotion before that is missed, and takes effect only half a minute later.
	rest      time.Duration
	allowance *rate.Limiter

	// The rest is for Keep's goroutine alone.
	exposed string    // the leader's node ID, while it has tasks
	since   time.Time // when it was found to
	// relieved is the ID of the node that has been demoted, and is owed its seat.
	relieved         string
	demoted, vacated time.Time
}

func newHandover() handover {
	const tries = 2 // the swarm chooses the heir, and the first may be no better
	return handover{settle: 5 * time.Second, rest: 7 * time.Second, allowance: rate.NewLimiter(rate.Every(10*time.Minute), tries)}
}

// leaderToRelieve returns the swarm's leader, if now is the time to demote it.
func (f *Fabric) leaderToRelieve(v *view) *swarm.Node {
	h, leader := &f.handover, v.record.Leader
	if !f.hasBetterLeader(v) {
		h.exposed = ""
		return nil
	}
	if h.exposed != leader {
		h.exposed, h.since = leader, time.Now()
	}
	if time.Since(h.since) < h.settle || !h.allowance.Allow() {
		return nil
	}
	h.relieved, h.demoted, h.vacated = leader, time.Now(), time.Time{}
	n := v.nodes[v.record.Members[leader]]
	f.log.Infof("Node %s hands the overlay fabric's leadership on, as it runs containers that may have to be rescheduled", n.Description.Hostname)
	return &n
}

// reseat gives the relieved node its seat back in time, and reports whether it is still owed.
// No other role may change meanwhile: a new leader knows no node to be ready, so the swarm
// would seem to have too few for three managers.
func (f *Fabric) reseat(ctx context.Context, v *view) (owed bool, err error) {
	h := &f.handover
	e := f.engines.ByID(h.relieved)
	n, listed := v.nodes[v.record.Members[h.relieved]]
	switch {
	case e == nil || !e.Healthy() || !listed || n.Spec.Role == swarm.NodeRoleManager || time.Since(h.demoted) > f.roleDeadline:
		h.relieved = ""
		return false, nil
	case n.ManagerStatus != nil:
	case h.vacated.IsZero():
		h.vacated = time.Now()
	case time.Since(h.vacated) >= h.rest && n.Status.State == swarm.NodeStateReady:
		err = setRole(ctx, v.control, n, swarm.NodeRoleManager)
	}
	return true, err
}

// hasBetterLeader is false unless all three managers are well.
func (f *Fabric) hasBetterLeader(v *view) (better bool) {
	if len(v.record.Managers) != mostManagers || !f.hasTasksOnOverlays(v.record.Leader) {
		return false
	}
	for id := range v.record.Managers {
		if e := f.engines.ByID(id); e == nil || e.Status().Health < 100 || !votes(v.nodes[v.record.Members[id]]) {
			return false
		}
		better = better || !f.hasTasksOnOverlays(id)
	}
	return better
}

func (f *Fabric) hasTasksOnOverlays(nodeID string) bool {
	e := f.engines.ByID(nodeID)
	return e != nil && slices.ContainsFunc(f.store.TasksOn(nodeID), func(task store.Task) bool {
		c := e.Container(task.ContainerID)
		return task.Running && task.Anchor == "" && c != nil && len(c.Networks) > 0 // a local network is an anchor
	})
}
