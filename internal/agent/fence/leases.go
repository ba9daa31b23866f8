package fence

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Cluster is what Leases needs from the primary.
type Cluster interface {
	// Verify fails if this manager may no longer be the primary.
	Verify(context.Context) error
	// Fenced returns the IDs of the fenced containers that may run on a node.
	Fenced(nodeID string) []string
	// Send hands a grant to a node's agent.
	Send(ctx context.Context, nodeID string, grant Grant) (Receipt, error)
	// HostAnswers reports whether a node's host answers probes, whether or not its agent runs.
	HostAnswers(nodeID string) bool
	// RecordUnguarded stores which of a node's containers nobody would kill, so that later primaries know it too.
	RecordUnguarded(nodeID string, ids []string) error
}

// Leases is the primary's side of the leases, for one term. It is safe for concurrent use.
type Leases struct {
	cluster Cluster
	began   time.Time

	mu      sync.Mutex
	holders map[string]*holder // by node ID
	revoked map[string]bool    // a set of container IDs
}

// holder is what the primary knows of one agent.
type holder struct {
	last  Receipt
	heard time.Time // when that receipt arrived, which was after its reading was taken
	// acknowledged has the killed containers that the agent has yet to be told to forget.
	acknowledged []string
}

// NewLeases begins a term. It assumes that an earlier primary may have renewed every lease just now.
func NewLeases(cluster Cluster) *Leases {
	return &Leases{cluster: cluster, began: time.Now(), holders: map[string]*holder{}, revoked: map[string]bool{}}
}

// holder returns a node's record, which it creates if need be. The caller holds l.mu.
func (l *Leases) holder(nodeID string) *holder {
	if l.holders[nodeID] == nil {
		l.holders[nodeID] = &holder{last: Receipt{HostStays: true}, heard: l.began}
	}
	return l.holders[nodeID]
}

// Renew returns once a node's fenced containers have most of a lease ahead of them. That may take two grants: at the
// start of a term, and after a silence, the first one only fetches a recent reading.
func (l *Leases) Renew(ctx context.Context, nodeID string) error {
	for range 2 {
		if fresh, err := l.grant(ctx, nodeID); fresh || err != nil {
			return err
		}
	}
	return errors.New("the agent is too slow to hold a lease")
}

// grant sends one grant, and reports whether it counted from a recent reading.
func (l *Leases) grant(ctx context.Context, nodeID string) (fresh bool, err error) {
	l.mu.Lock()
	h := l.holder(nodeID)
	grant := Grant{From: h.last.Now, Acknowledged: slices.Clone(h.acknowledged)}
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
	// The reading may be used only once the unguarded containers are recorded. An agent that is leaving takes a grant
	// which counts from this reading as proof of that.
	if err := l.cluster.RecordUnguarded(nodeID, receipt.Unguarded); err != nil && len(receipt.Unguarded) > 0 {
		return false, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if receipt.Now.Boot != h.last.Now.Boot || receipt.Now.Uptime > h.last.Now.Uptime {
		h.last, h.heard = receipt, time.Now()
		wasSent := func(id string) bool { return slices.Contains(grant.Acknowledged, id) }
		h.acknowledged = slices.DeleteFunc(h.acknowledged, wasSent)
	}
	return receipt.Now.Boot == grant.From.Boot && receipt.Now.Uptime-grant.From.Uptime < Lease/2, nil
}

// mayLackAgent reports whether the failure of a grant may mean that a node's containers are running without an agent.
// It does not if the host is shutting down, or a later grant has got through. Nor does it once the lease has expired,
// since the containers have been killed by then, or are already recorded as unguarded.
func (l *Leases) mayLackAgent(nodeID string, sent time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	return h.last.HostStays && !h.heard.After(sent) && !l.expired(nodeID)
}

// Stopped reports whether a node's agent says that it has killed a container, and that is not yet acknowledged.
func (l *Leases) Stopped(nodeID, containerID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	return slices.Contains(h.last.Stopped, containerID) && !slices.Contains(h.acknowledged, containerID)
}

// Acknowledge lets the agent forget that it killed a container.
func (l *Leases) Acknowledge(nodeID, containerID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holder(nodeID)
	h.acknowledged = append(h.acknowledged, containerID)
}

// Expired reports whether a node's agent has been silent for so long that, if it runs, it has killed its fenced
// containers. As long as the agent answers they may be running, even if the engine does not answer.
func (l *Leases) Expired(nodeID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.expired(nodeID)
}

func (l *Leases) expired(nodeID string) bool {
	return time.Since(l.holder(nodeID).heard) > Lease+margin
}

// Revoke keeps a container's lease from being renewed until restore is called. It does so only if the lease has
// expired, and reports that.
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
