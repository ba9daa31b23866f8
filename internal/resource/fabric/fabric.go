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
	members  members
	election election
	problems problems
	founder  founder
	joiner   joiner
	roles    roles
}

// New returns the fabric of a cluster. It changes nothing until Keep is called.
func New(engines *view.Roster, shared *store.Store, log logrus.FieldLogger) *Fabric {
	m := members{engines, shared, log}
	f := &Fabric{members: m, problems: problems{log: log, byNode: map[string]string{}}}
	f.founder = founder{members: m, problems: &f.problems, answerTimeout: time.Minute}
	f.joiner = joiner{members: m, problems: &f.problems, ended: map[string]time.Time{}}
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
	return "not joined: " + cmp.Or(f.joinProblem(e), "it is about to")
}

// Problem says why a node is not in the fabric. It returns "" if the node is in it, or is about to join.
func (f *Fabric) Problem(e *view.Engine) string {
	if f.Carries(e) {
		return ""
	}
	return f.joinProblem(e)
}

func (f *Fabric) joinProblem(e *view.Engine) string {
	overall, own := f.problems.get(e.ID)
	return cmp.Or(own, overall)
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
	problem, _ := f.problems.get("")
	return nil, fault.Unavailable("the overlay fabric is not working: %s; for a network on one node, name it NODE/NAME",
		cmp.Or(problem, "none of its managers answers"))
}

// isForming reports whether a node that has just become healthy has yet to join, as when the cluster starts.
// Containers that were placed now could not go to that node.
func (f *Fabric) isForming() bool {
	const joinTime = 10 * time.Second
	return slices.ContainsFunc(f.members.engines.Healthy(), func(e *view.Engine) bool {
		_, problem := f.problems.get(e.ID)
		return !f.Carries(e) && problem == "" && time.Since(e.Status().Since) < joinTime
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
	if e, described := f.members.firstToAnswer(ctx, slices.Sorted(maps.Keys(record.Managers)), record); e != nil {
		return e, described
	}
	return f.members.firstToAnswer(ctx, f.members.newManagers(record), record)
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
