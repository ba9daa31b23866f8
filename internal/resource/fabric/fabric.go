// Package fabric keeps the engines in one swarm, only so that they can share overlay networks. It never creates a
// service there.
//
// The primary runs [Fabric.Keep], which works in rounds. In each round the founder provides a swarm if there is
// none that works, the joiner adds the engines that are outside it, and roles makes at most one change to its
// managers.
//
// A manager of the swarm controls every engine in it. So the fabric never relies on what a new node says about
// itself when it chooses managers, or adopts a swarm that already exists.
package fabric

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// controlTimeout is longer than founding the swarm, or an election among its managers.
	controlTimeout = 30 * time.Second
	controlPoll    = 100 * time.Millisecond
	// callTimeout is a little over the 20 s after which an engine gives up on its swarm.
	callTimeout = 25 * time.Second
	// askTimeout limits a read, which a swarm that has a leader answers at once.
	askTimeout = 3 * time.Second
)

// Fabric is safe for concurrent use. A cluster without --overlay has a nil Fabric.
type Fabric struct {
	// keeping is held by Keep, because the call of one term may still be ending when that of the next begins.
	keeping sync.Mutex

	members  members
	election election
	founder  founder
	joiner   joiner
	roles    roles
}

// New returns the fabric of a cluster. It changes nothing until Keep is called.
func New(engines *view.Roster, shared *store.Store, log logrus.FieldLogger) *Fabric {
	m := members{engines, shared, log, &problems{log: log}}
	f := &Fabric{members: m}
	f.founder = founder{members: m, answerTimeout: time.Minute}
	f.joiner = joiner{members: m, ended: map[string]time.Time{}}
	f.roles = roles{
		members: m, election: &f.election, handover: newHandover(m), lostAfter: time.Minute, roleDeadline: time.Minute,
	}
	return f
}

// Carries reports whether containers on e can join overlay networks.
func (f *Fabric) Carries(e *view.Engine) bool {
	if f == nil {
		return e.Status().Swarm.LocalNodeState == swarm.LocalNodeStateActive
	}
	return f.members.has(e)
}

// Describe returns a node's role in the fabric, or says why it has none.
func (f *Fabric) Describe(e *view.Engine) string {
	if f == nil {
		return ""
	}
	switch record := f.members.store.Fabric.Get(); {
	case record.Managers[e.ID]:
		return "manager"
	case record.Members[e.ID] != "" && (f.members.store.Raft.Term() == nil || f.Carries(e)):
		if f.roles.isBarred(e) {
			return "member: " + cannotManage
		}
		return "member"
	}
	return "not joined: " + cmp.Or(f.members.problems.of(e.ID), f.members.problems.of(wholeFabric), "it is about to")
}

// Problem says why a node is not in the fabric. It returns "" if the node is in it, or is about to join.
func (f *Fabric) Problem(e *view.Engine) string {
	if f.Carries(e) {
		return ""
	}
	return cmp.Or(f.members.problems.of(e.ID), f.members.problems.of(wholeFabric))
}

// Control returns an engine through which overlay networks can be created and removed. It waits while the fabric
// is being set up, or while its managers elect a leader.
func (f *Fabric) Control(ctx context.Context) (*view.Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var control *view.Engine
	if pace.Until(ctx, controlPoll, func() bool {
		if !f.isForming() {
			control, _ = f.findControl(ctx, f.members.store.Fabric.Get())
		}
		return control != nil
	}) {
		return control, nil
	}
	return nil, fault.Unavailable("the overlay fabric is not working: %s; for a network on one node, name it NODE/NAME",
		cmp.Or(f.members.problems.of(wholeFabric), "none of its managers answers"))
}

// isForming reports whether a node that has just become healthy has yet to join, as when the cluster starts.
// Containers that were placed now could not go to that node.
func (f *Fabric) isForming() bool {
	const joinTime = 10 * time.Second
	return slices.ContainsFunc(f.members.engines.Healthy(), func(e *view.Engine) bool {
		return !f.Carries(e) && f.members.problems.of(e.ID) == "" && time.Since(e.Status().Since) < joinTime
	})
}

// findControl returns a manager of the swarm that has a quorum, and that manager's description of the swarm.
func (f *Fabric) findControl(ctx context.Context, record store.Fabric) (*view.Engine, swarm.Swarm) {
	if f.Electing() {
		return nil, swarm.Swarm{}
	}
	// Ask the leader first. If it is lost, a question to another manager would block that manager too.
	if leader := f.election.getLeader(); leader != nil && record.Managers[leader.ID] {
		described, err := ask[swarm.Swarm](ctx, leader, "/swarm")
		if err == nil && described.ID == record.ID {
			return leader, described
		}
		if err != nil && !engine.Refused(err) && ctx.Err() == nil {
			f.election.suspect()
			return nil, swarm.Swarm{}
		}
	}
	if e, described := f.members.firstToAnswer(ctx, slices.Sorted(maps.Keys(record.Managers)), record.ID); e != nil {
		return e, described
	}
	return f.members.firstToAnswer(ctx, f.members.newManagers(record), record.ID)
}

// EndsWith reports whether a node is the swarm's last manager. Removing that node abandons the swarm.
func (f *Fabric) EndsWith(nodeID string) bool {
	managers := f.members.store.Fabric.Get().Managers
	for id := range managers {
		if _, belongs := f.members.store.Nodes.Get(id); belongs && id != nodeID {
			return false
		}
	}
	return managers[nodeID]
}

// wholeFabric takes the place of a node's ID for a problem that is not about one node.
const wholeFabric = ""

// problems records why the fabric does not work, and why single nodes are not in it. It logs each problem once.
type problems struct {
	log    logrus.FieldLogger
	byNode sync.Map // from a node's ID to a text
}

// of returns a node's problem, or "" if it has none.
func (p *problems) of(nodeID string) string {
	value, _ := p.byNode.Load(nodeID)
	problem, _ := value.(string)
	return problem
}

// setOverall records why the fabric does not work. A nil error means that it does.
func (p *problems) setOverall(err error) {
	if err == nil {
		p.byNode.Delete(wholeFabric)
	} else if was, _ := p.byNode.Swap(wholeFabric, err.Error()); was != err.Error() {
		p.log.Warnf("The overlay fabric is not well: %s", err)
	}
}

// setNode records why a node is not in the fabric. An empty text clears that.
func (p *problems) setNode(e *view.Engine, problem string) {
	if was, _ := p.byNode.Swap(e.ID, problem); problem != "" && was != problem {
		p.log.Warnf("Node %s gets no containers that need an overlay network: %s", e.Name(), problem)
	}
}
