package reschedule

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// Renewals overlap, so that one which has lost a packet does not delay the next.
	renewInterval = time.Second
	renewTimeout  = 4 * time.Second
)

var (
	errLeased      = errors.New("it is fenced, and may be running until its node's agent has been silent for longer than a lease")
	errUnconfirmed = errors.New("it is fenced, its host answers, and no manager has seen it stop: start the node's agent, " +
		"or stop the container there and remove the node")
	errUnguarded = errors.New("it is fenced, and its host went silent while no agent there could stop it: bring the host back, " +
		"or make sure that it is off and remove the node with --force")
)

// lessor is the rescheduler as leases see it.
type lessor struct{ *Rescheduler }

func (l lessor) Verify(ctx context.Context) error { return l.Store.Verify(ctx, l.term) }

func (l lessor) Fenced(nodeID string) (ids []string) {
	for _, task := range l.Store.TasksOn(nodeID) {
		if task.Fenced {
			ids = append(ids, task.ContainerID)
		}
	}
	return ids
}

func (l lessor) Send(ctx context.Context, nodeID string, grant fence.Grant) (fence.Receipt, error) {
	e := l.Engines.ByID(nodeID)
	if e == nil || l.Agents == nil {
		return fence.Receipt{}, errors.New("the node has no agent")
	}
	return l.Agents.RenewLease(ctx, nodeID, e.Status().Addr, grant)
}

func (l lessor) HostAnswers(nodeID string) bool {
	e := l.Engines.ByID(nodeID)
	return e != nil && agent.HostAnswers(l.term, e.Status().Addr, agent.WitnessProbes)
}

func (l lessor) RecordUnguarded(nodeID string, ids []string) (err error) {
	for _, task := range l.Store.TasksOn(nodeID) {
		if unguarded := slices.Contains(ids, task.ContainerID); unguarded != task.Unguarded && l.Store.KeepsTaskHistory() {
			err = errors.Join(err, l.update(task, func(task *store.Task) { task.Unguarded = unguarded }))
		}
	}
	return err
}

func (w *Rescheduler) keepLeases() {
	var renewals sync.WaitGroup
	defer renewals.Wait()
	for lasts := true; lasts; lasts = w.sleep(renewInterval) {
		for nodeID := range w.leaseholders() {
			renewals.Go(func() {
				ctx, cancel := context.WithTimeout(w.term, renewTimeout)
				defer cancel()
				_ = w.leases.Renew(ctx, nodeID) // a failure is what leases are for
			})
		}
	}
}

// leaseholders includes the nodes that a fenced task is leaving: only silence proves that
// a container there has been stopped.
func (w *Rescheduler) leaseholders() map[string]bool {
	nodeIDs := map[string]bool{}
	for _, task := range w.Store.Tasks() {
		if !task.Fenced {
			continue
		}
		nodeIDs[task.NodeID] = true
		if task.Starting {
			for _, l := range w.forerunners(task) {
				nodeIDs[l.NodeID] = true
			}
		}
	}
	return nodeIDs
}

// leaseForStart makes sure that the agent guards a fenced container before that runs.
func (w *Rescheduler) leaseForStart(ctx context.Context, task store.Task) error {
	if !task.Fenced {
		return nil
	}
	w.leases.Note(task.NodeID, task.ContainerID) // its next end is a new one
	if err := w.leases.Renew(ctx, task.NodeID); err != nil {
		return fault.Unavailable("container %s is fenced, and cannot be given a lease: %v", task.Name, err)
	}
	return nil
}

// checkStopped fails if a fenced task's container on a node that is away may have outlived its
// lease, because its host may have no agent to kill it.
func (w *Rescheduler) checkStopped(task store.Task, nodeID string, seen Sighting) error {
	stopped := seen.Ended.After(task.Since) || !task.Running && (seen.Started.IsZero() || !seen.Ended.IsZero())
	switch verdict := w.monitor.Verdict(nodeID); {
	case !task.Fenced || stopped:
	case verdict.HostAnswers || !verdict.Lost:
		return errUnconfirmed
	case task.Unguarded && nodeID == task.NodeID && !w.Store.Removed(nodeID):
		return errUnguarded
	}
	return nil
}

// revokeLease keeps a fenced task from running on its node until restore, or fails if it may be.
func (w *Rescheduler) revokeLease(task store.Task) (restore func(), err error) {
	if !task.Fenced {
		return func() {}, nil
	}
	restore, expired := w.leases.Revoke(task.NodeID, task.ContainerID)
	if !expired {
		return nil, errLeased
	}
	return restore, nil
}
