package fabric

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
)

const (
	concurrentJoins = 16
	joinRetry       = 30 * time.Second
)

// join is one try at putting an engine into the swarm.
type join struct {
	ended time.Time // zero while it is under way
}

// enlist starts to join the engines that are in no swarm, and reports whether any is joining.
// That can take 20 s where a port is blocked, so it goes on beside the rounds.
func (f *Fabric) enlist(ctx context.Context, v *view) (joining bool) {
	var addrs []string
	for _, n := range v.nodes {
		if votes(n) {
			addrs = append(addrs, n.ManagerStatus.Addr)
		}
	}
	slices.Sort(addrs)
	for _, e := range f.ranked() {
		state := e.Status().Swarm
		ours := slices.ContainsFunc(state.RemoteManagers, func(p swarm.Peer) bool { return v.nodes[p.NodeID].ID != "" })
		// An address proves nothing: another swarm may have had a manager there.
		dialsOurs := slices.ContainsFunc(state.RemoteManagers, func(p swarm.Peer) bool { return slices.Contains(addrs, p.Addr) })
		switch {
		case f.Carries(e):
			f.excuse(e, "")
		case state.LocalNodeState == swarm.LocalNodeStateInactive:
			f.startJoin(ctx, e, func() error { return joinSwarm(ctx, e, v.token, addrs) })
		case state.LocalNodeState == swarm.LocalNodeStatePending && (ours || dialsOurs || len(state.RemoteManagers) == 0):
			f.startJoin(ctx, e, func() error { return stillPending(ctx, e, addrs) })
		case (ours || dialsOurs) && v.nodes[state.NodeID].ID != "": // it has joined since the swarm was listed
			joining = true
		case ours && !v.record.Borrowed: // it was removed from the swarm while it was away
			f.startJoin(ctx, e, func() error { return rejoin(ctx, e, state.NodeID, v.token, addrs) })
		default:
			f.excuse(e, strings.TrimSpace("its engine is in another swarm, or cannot use this one: `docker swarm leave` there lets it join. "+state.Error))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return joining || f.joinsUnderWay() > 0
}

// joinsUnderWay is called with f.mu held.
func (f *Fabric) joinsUnderWay() (count int) {
	for _, j := range f.joins {
		if j.ended.IsZero() {
			count++
		}
	}
	return count
}

func (f *Fabric) startJoin(ctx context.Context, e *engine.Engine, do func() error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.joins[e.ID]; last != nil && (last.ended.IsZero() || time.Since(last.ended) < joinRetry && last.ended.After(e.Status().Since)) ||
		f.joinsUnderWay() >= concurrentJoins {
		return
	}
	j := &join{}
	f.joins[e.ID] = j
	f.goroutines.Go(func() {
		if err := do(); err != nil && ctx.Err() == nil {
			f.excuse(e, err.Error())
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		j.ended = time.Now()
	})
}

func joinSwarm(ctx context.Context, e *engine.Engine, token string, addrs []string) error {
	err := post(ctx, e, "/swarm/join", nil, swarm.JoinRequest{
		ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(), RemoteAddrs: addrs, JoinToken: token,
	})
	if err != nil && e.Status().Swarm.LocalNodeState == swarm.LocalNodeStatePending {
		return cannotReach(addrs)
	}
	return err
}

func rejoin(ctx context.Context, e *engine.Engine, swarmID, token string, addrs []string) error {
	if err := leave(ctx, e, swarmID); err != nil {
		return err
	}
	return joinSwarm(ctx, e, token, addrs)
}

// stillPending looks whether an engine that goes on trying by itself has got through.
func stillPending(ctx context.Context, e *engine.Engine, addrs []string) error {
	if err := e.RefreshInfo(ctx); err != nil || e.Status().Swarm.LocalNodeState != swarm.LocalNodeStatePending {
		return err
	}
	return cannotReach(addrs)
}

func cannotReach(addrs []string) error {
	return fmt.Errorf("its engine cannot reach the fabric's managers at %v: open TCP port 2377 there", addrs)
}
