package fabric

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	concurrentJoins = 16
	joinRetry       = 30 * time.Second
)

// joiner puts engines into the swarm. A join can take 20 s if a port is blocked, so joins run in the background.
type joiner struct {
	members    members
	goroutines sync.WaitGroup

	mu sync.Mutex
	// ended has, by node ID, when the last join ended. The time is zero while that join is in progress.
	ended   map[string]time.Time
	running int
}

// joinAll starts a join for each engine that should be in the swarm and is not. It reports whether any engine
// is still joining.
func (j *joiner) joinAll(ctx context.Context, v *swarmState) (joining bool) {
	var addrs []string
	for _, n := range v.nodes {
		if votes(n) {
			addrs = append(addrs, n.ManagerStatus.Addr)
		}
	}
	slices.Sort(addrs)
	isOurs := func(p swarm.Peer) bool { return v.nodes[p.NodeID].ID != "" }
	hasOurAddr := func(p swarm.Peer) bool { return slices.Contains(addrs, p.Addr) }
	for _, e := range j.members.ranked() {
		state := e.Status().Swarm
		ours := slices.ContainsFunc(state.RemoteManagers, isOurs)
		// An address proves nothing, because another swarm may have had a manager there.
		dialsOurs := slices.ContainsFunc(state.RemoteManagers, hasOurAddr)
		switch {
		case j.members.has(e):
			j.members.problems.setNode(e, "")
		case state.LocalNodeState == swarm.LocalNodeStateInactive:
			j.start(ctx, e, func() error { return joinSwarm(ctx, e, v.token, addrs) })
		case state.LocalNodeState == swarm.LocalNodeStatePending && (ours || dialsOurs || len(state.RemoteManagers) == 0):
			j.start(ctx, e, func() error { return stillPending(ctx, e, addrs) })
		case (ours || dialsOurs) && v.nodes[state.NodeID].ID != "": // It has joined since the swarm was listed.
			joining = true
		case ours && !v.record.Borrowed: // It was removed from the swarm while it was away.
			j.start(ctx, e, func() error { return rejoin(ctx, e, state.NodeID, v.token, addrs) })
		default:
			j.members.problems.setNode(e, strings.TrimSpace("its engine is in another swarm, or cannot use this one: "+
				"`docker swarm leave` there lets it join. "+state.Error))
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return joining || j.running > 0
}

// start runs join in the background, unless e is joining already, or too many engines are. It also waits for
// joinRetry after e's last join, unless e has reconnected since.
func (j *joiner) start(ctx context.Context, e *view.Engine, join func() error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	ended, tried := j.ended[e.ID]
	tooSoon := time.Since(ended) < joinRetry && ended.After(e.Status().Since)
	if tried && ended.IsZero() || tooSoon || j.running >= concurrentJoins {
		return
	}
	j.ended[e.ID] = time.Time{}
	j.running++
	j.goroutines.Go(func() {
		if err := join(); err != nil && ctx.Err() == nil {
			j.members.problems.setNode(e, err.Error())
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.ended[e.ID] = time.Now()
		j.running--
	})
}

func joinSwarm(ctx context.Context, e *view.Engine, token string, addrs []string) error {
	err := post(ctx, e, "/swarm/join", nil, swarm.JoinRequest{
		ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(), RemoteAddrs: addrs, JoinToken: token,
	})
	if err != nil && e.Status().Swarm.LocalNodeState == swarm.LocalNodeStatePending {
		return cannotReach(addrs)
	}
	return err
}

func rejoin(ctx context.Context, e *view.Engine, swarmID, token string, addrs []string) error {
	if err := leave(ctx, e, swarmID); err != nil {
		return err
	}
	return joinSwarm(ctx, e, token, addrs)
}

// stillPending returns an error if an engine that keeps retrying its join by itself has still not succeeded.
func stillPending(ctx context.Context, e *view.Engine, addrs []string) error {
	if err := e.RefreshInfo(ctx); err != nil || e.Status().Swarm.LocalNodeState != swarm.LocalNodeStatePending {
		return err
	}
	return cannotReach(addrs)
}

func cannotReach(addrs []string) error {
	return fmt.Errorf("its engine cannot reach the fabric's managers at %v: open TCP port 2377 there", addrs)
}
