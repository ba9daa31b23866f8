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

// lessor is the warden as leases see it.
type lessor struct{ *Warden }

func (l lessor) Verify(ctx context.Context) error { return l.Store.Verify(ctx, l.term) }

func (l lessor) Fenced(nodeID string) (ids []string) {
	for _, ward := range l.Store.WardsOn(nodeID) {
		if ward.Fenced {
			ids = append(ids, ward.ContainerID)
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
	return e != nil && agent.HostAnswers(l.term, e.Status().Addr, agent.WitnessKnocks)
}

func (l lessor) RecordUnguarded(nodeID string, ids []string) (err error) {
	for _, ward := range l.Store.WardsOn(nodeID) {
		if unguarded := slices.Contains(ids, ward.ContainerID); unguarded != ward.Unguarded && l.Store.KeepsWardHistory() {
			err = errors.Join(err, l.update(ward, func(ward *store.Ward) { ward.Unguarded = unguarded }))
		}
	}
	return err
}

func (w *Warden) keepLeases() {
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

// leaseholders includes the nodes that a fenced ward is leaving: only silence proves that
// a container there has been stopped.
func (w *Warden) leaseholders() map[string]bool {
	nodeIDs := map[string]bool{}
	for _, ward := range w.Store.Wards() {
		if !ward.Fenced {
			continue
		}
		nodeIDs[ward.NodeID] = true
		if ward.Starting {
			for _, l := range w.forerunners(ward) {
				nodeIDs[l.NodeID] = true
			}
		}
	}
	return nodeIDs
}

// leaseForStart makes sure that the agent guards a fenced container before that runs.
func (w *Warden) leaseForStart(ctx context.Context, ward store.Ward) error {
	if !ward.Fenced {
		return nil
	}
	w.leases.Note(ward.NodeID, ward.ContainerID) // its next end is a new one
	if err := w.leases.Renew(ctx, ward.NodeID); err != nil {
		return fault.Unavailable("container %s is fenced, and cannot be given a lease: %v", ward.Name, err)
	}
	return nil
}

// checkStopped fails if a fenced ward's container on a node that is away may have outlived its
// lease, because its host may have no agent to kill it.
func (w *Warden) checkStopped(ward store.Ward, nodeID string, seen Sighting) error {
	stopped := seen.Ended.After(ward.Since) || !ward.Running && (seen.Started.IsZero() || !seen.Ended.IsZero())
	switch verdict := w.vigil.Verdict(nodeID); {
	case !ward.Fenced || stopped:
	case verdict.HostAnswers || !verdict.Lost:
		return errUnconfirmed
	case ward.Unguarded && nodeID == ward.NodeID && !w.Store.Removed(nodeID):
		return errUnguarded
	}
	return nil
}

// revokeLease keeps a fenced ward from running on its node until restore, or fails if it may be.
func (w *Warden) revokeLease(ward store.Ward) (restore func(), err error) {
	if !ward.Fenced {
		return func() {}, nil
	}
	restore, expired := w.leases.Revoke(ward.NodeID, ward.ContainerID)
	if !expired {
		return nil, errLeased
	}
	return restore, nil
}
