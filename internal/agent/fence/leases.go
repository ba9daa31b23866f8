package fence

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Cluster is what leases need of the primary.
type Cluster interface {
	// Verify fails if this manager may no longer be the primary.
	Verify(context.Context) error
	// Fenced returns the IDs of the fenced containers that may run on a node.
	Fenced(nodeID string) []string
	// Send hands a grant to a node's agent.
	Send(ctx context.Context, nodeID string, grant Grant) (Receipt, error)
	// HostAnswers reports whether a node's host is there, with or without its agent.
	HostAnswers(nodeID string) bool
	// RecordUnguarded notes, for later primaries too, which of a node's containers nobody would kill.
	RecordUnguarded(nodeID string, ids []string) error
}

// Leases is the primary's part, for one term. It is safe for concurrent use.
type Leases struct {
	cluster Cluster
	began   time.Time

	mu      sync.Mutex
	holders map[string]*holder // by node ID
	revoked map[string]bool    // a set of container IDs
}

// holder is one agent.
type holder struct {
	last  Receipt
	heard time.Time // when that arrived, which was after its reading was taken
	noted []string
}

// NewLeases begins a term. An earlier primary's grants are taken to be as new.
func NewLeases(cluster Cluster) *Leases {
	return &Leases{cluster: cluster, began: time.Now(), holders: map[string]*holder{}, revoked: map[string]bool{}}
}

// holder returns a node's record. The caller holds l.mu.
func (l *Leases) holder(nodeID string) *holder {
	if l.holders[nodeID] == nil {
		l.holders[nodeID] = &holder{last: Receipt{HostStays: true}, heard: l.began}
	}
	return l.holders[nodeID]
}

// Renew returns once a node's fenced containers have most of a lease ahead of them. The
// first grant of a term, and the first after a silence, only fetches a reading.
func (l *Leases) Renew(ctx context.Context, nodeID string) error {
	for range 2 {
		if fresh, err := l.grant(ctx, nodeID); fresh || err != nil {
			return err
		}
	}
	return errors.New("the agent is too slow to hold a lease")
}

func (l *Leases) grant(ctx context.Context, nodeID string) (fresh bool, err error) {
	l.mu.Lock()
	h := l.holder(nodeID)
	grant := Grant{From: h.last.Now, Noted: slices.Clone(h.noted)}
	grant.Containers = slices.DeleteFunc(l.cluster.Fenced(nodeID), func(id string) bool { return l.revoked[id] })
	l.mu.Unlock()

	if err := l.cluster.Verify(ctx); err != nil {
		return false, err
	}
	sent := time.Now()
	receipt, err := l.cluster.Send(ctx, nodeID, grant)
	if err != nil {
		if l.mayLackAgent(nodeID, sent) && l.cluster.HostAnswers(nodeID) {
			err = errors.Join(err, l.cluster.RecordUnguarded(nodeID, grant.Containers))
		}
		return false, err
	}
	// An agent takes a grant from this reading as proof that its warning is on record.
	if err := l.cluster.RecordUnguarded(nodeID, receipt.Unguarded); err != nil && len(receipt.Unguarded) > 0 {
		return false, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if receipt.Now.Boot != h.last.Now.Boot || receipt.Now.Uptime > h.last.Now.Uptime {
		h.last, h.heard = receipt, time.Now()
		h.noted = slices.DeleteFunc(h.noted, func(id string) bool { return slices.Contains(grant.Noted, id) })
	}
	return receipt.Now.Boot == grant.From.Boot && receipt.Now.Uptime-grant.From.Uptime < Lease/2, nil
}

// mayLackAgent reports whether a grant that has failed may mean that a node's containers run on
// without an agent. That is not so if a later one has got through, and no news once the lease is over.
func (l *Leases) mayLackAgent(nodeID string, sent time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	return h.last.HostStays && !h.heard.After(sent) && !l.expired(nodeID)
}

// Stopped reports whether a node's agent says that it killed a container.
func (l *Leases) Stopped(nodeID, containerID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	return slices.Contains(h.last.Stopped, containerID) && !slices.Contains(h.noted, containerID)
}

// Acknowledge lets the agent forget that it killed a container.
func (l *Leases) Acknowledge(nodeID, containerID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	h.noted = append(h.noted, containerID)
}

// Expired reports whether a node's agent has been silent for so long that, if it runs, it
// has killed its fenced containers. While it answers they may be running, even if its
// engine does not.
func (l *Leases) Expired(nodeID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.expired(nodeID)
}

func (l *Leases) expired(nodeID string) bool {
	return time.Since(l.holder(nodeID).heard) > Lease+margin
}

// Revoke keeps a container's lease from being renewed until restore, if it has expired.
func (l *Leases) Revoke(nodeID, containerID string) (restore func(), expired bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.expired(nodeID) {
		return nil, false
	}
	l.revoked[containerID] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.revoked, containerID)
	}, true
}
