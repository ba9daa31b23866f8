package reschedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/reschedule/nodemonitor"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// Renewals overlap, so that one which has lost a packet does not delay the next.
	renewInterval = time.Second
	renewTimeout  = 4 * time.Second
)

var (
	errLeased = errors.New("it is fenced, and may be running until its node's agent has been silent " +
		"for longer than a lease")
	errStopUnseen = errors.New("it is fenced, its host answers, and no manager has seen it stop: " +
		"start the node's agent, or stop the container there and remove the node")
	errUnguarded = errors.New("it is fenced, and its host went silent while no agent there could stop it: " +
		"bring the host back, or make sure that it is off and remove the node with --force")
)

// fencing renews the leases of fenced tasks, and knows when a container on a failed node is sure to have stopped.
// Package fence explains the leases. The exported methods implement [fence.Cluster].
type fencing struct {
	*base
	term    context.Context
	leases  *fence.Leases
	records *records
	monitor *nodemonitor.Monitor
	agents  *agent.Client // nil in a cluster without agents
}

// run renews leases until the term ends.
func (f *fencing) run() {
	var renewals sync.WaitGroup
	defer renewals.Wait()
	for lasts := true; lasts; lasts = pace.Pause(f.term, renewInterval) {
		for nodeID := range f.leaseholders() {
			renewals.Go(func() {
				ctx, cancel := context.WithTimeout(f.term, renewTimeout)
				defer cancel()
				_ = f.leases.Renew(ctx, nodeID) // If renewals keep failing, the lease runs out, as it should.
			})
		}
	}
}

// leaseholders returns the IDs of the nodes whose leases are to be renewed. They include the nodes that a fenced task
// is leaving, because only renewals that go unanswered can prove that the container there has been killed.
func (f *fencing) leaseholders() map[string]bool {
	nodeIDs := map[string]bool{}
	for _, task := range f.store.Tasks.All() {
		if !task.Fenced {
			continue
		}
		nodeIDs[task.NodeID] = true
		if task.Starting {
			for _, original := range f.predecessors(task) {
				nodeIDs[original.NodeID] = true
			}
		}
	}
	return nodeIDs
}

// leaseForStart makes sure that the agent guards a fenced container before that is started.
func (f *fencing) leaseForStart(ctx context.Context, task store.Task) error {
	if !task.Fenced {
		return nil
	}
	f.leases.Acknowledge(task.NodeID, task.ContainerID) // An earlier kill must not be taken to explain its next exit.
	if err := f.leases.Renew(ctx, task.NodeID); err != nil {
		return fault.Unavailable("container %s is fenced, and cannot be given a lease: %v", task.Name, err)
	}
	return nil
}

// mayHoldLease reports whether a task is fenced, and its lease on a node may still be valid.
func (f *fencing) mayHoldLease(task store.Task, nodeID string) bool {
	return task.Fenced && !f.leases.Expired(nodeID)
}

// checkStopped fails if a fenced task's container, on a node that is not healthy, may have outlived its lease. That can
// happen if the host had no agent to kill it.
func (f *fencing) checkStopped(task store.Task, nodeID string, run LastRun) error {
	stopped := run.Ended.After(task.Since) || !task.Running && (run.Started.IsZero() || !run.Ended.IsZero())
	switch verdict := f.monitor.Verdict(nodeID); {
	case !task.Fenced || stopped:
	case verdict.HostAnswers || !verdict.Lost:
		return errStopUnseen
	case task.Unguarded && nodeID == task.NodeID && !f.store.Nodes.Removed(nodeID):
		return errUnguarded
	}
	return nil
}

// lossBlocker has a reason until the node is lost, and any lease of the task there has run out.
func (f *fencing) lossBlocker(task store.Task) string {
	switch verdict := f.monitor.Verdict(task.NodeID); {
	case !verdict.Lost:
		return fmt.Sprintf("node %s is not given up yet: %s", f.nodeName(task.NodeID), verdict.Reason)
	case f.mayHoldLease(task, task.NodeID):
		return errLeased.Error()
	}
	return ""
}

// startBlocker has a reason if the node that the task is leaving failed during the move.
func (f *fencing) startBlocker(task store.Task) string {
	for _, original := range f.predecessors(task) {
		nodeID := original.NodeID
		if f.healthy(nodeID) != nil {
			continue
		}
		run := f.runs.LastRun(nodeID, original.ContainerID)
		isLost := f.monitor.Verdict(nodeID).Lost
		if !isLost || f.mayHoldLease(task, nodeID) || f.checkStopped(task, nodeID, run) != nil {
			return fmt.Sprintf("it may still be running on node %s", f.nodeName(nodeID))
		}
	}
	return ""
}

// explainExit deals with a container that has exited for no known reason. If the fence killed it, its user still wants
// it running, so the record asks for a new start. Any other exit is final, provided that the engine stays up.
func (f *fencing) explainExit(ctx context.Context, task store.Task, e *view.Engine) error {
	if err := e.Mirror.Refresh(ctx, task.ContainerID); err != nil {
		return err
	}
	if err := checkStaysUp(ctx, e); err != nil {
		return err
	}
	if task.Fenced { // The agent's answer to a renewal lists the containers that it has killed.
		if err := f.leases.Renew(ctx, e.ID); err != nil {
			return err
		}
	}
	switch c := e.Mirror.Container(task.ContainerID); {
	case c == nil || c.State.Running():
		return nil
	case task.Fenced && f.leases.Stopped(e.ID, c.ID):
		return f.records.update(task, func(task *store.Task) { task.Starting, task.Since = true, endOf(c) })
	}
	return f.records.recordEnd(task)
}

// withoutLease calls replace while a fenced task cannot get a new lease on its node, even if the node comes back. It
// fails if the present lease may still be valid.
func (f *fencing) withoutLease(task store.Task, replace func() error) error {
	if task.Fenced {
		restore, expired := f.leases.Revoke(task.NodeID, task.ContainerID)
		if !expired {
			return errLeased
		}
		defer restore()
	}
	return replace()
}

func (f *fencing) Verify(ctx context.Context) error { return f.store.Raft.Verify(ctx, f.term) }

func (f *fencing) Fenced(nodeID string) (ids []string) {
	for _, task := range f.store.Tasks.OnNode(nodeID) {
		if task.Fenced {
			ids = append(ids, task.ContainerID)
		}
	}
	return ids
}

func (f *fencing) Send(ctx context.Context, nodeID string, grant fence.Grant) (fence.Receipt, error) {
	e := f.engines.ByID(nodeID)
	if e == nil || f.agents == nil {
		return fence.Receipt{}, errors.New("the node has no agent")
	}
	return f.agents.RenewLease(ctx, nodeID, e.Status().Addr, grant)
}

func (f *fencing) HostAnswers(nodeID string) bool {
	e := f.engines.ByID(nodeID)
	return e != nil && agent.HostAnswers(f.term, e.Status().Addr, agent.QuickProbes)
}

func (f *fencing) RecordUnguarded(nodeID string, ids []string) (err error) {
	for _, task := range f.store.Tasks.OnNode(nodeID) {
		if unguarded := slices.Contains(ids, task.ContainerID); unguarded != task.Unguarded && f.store.Tasks.KeepsHistory() {
			err = errors.Join(err, f.records.update(task, func(task *store.Task) { task.Unguarded = unguarded }))
		}
	}
	return err
}
