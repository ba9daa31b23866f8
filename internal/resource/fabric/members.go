package fabric

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// rereadInfo brings the engines' own accounts of their swarms up to date, if they answer at
// once. No event tells that an engine has left.
func rereadInfo(ctx context.Context, engines []*engine.Engine) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_ = fanout.Each(engines, roster.Concurrency, func(e *engine.Engine) error { return e.RefreshInfo(ctx) }) // or in the next round
}

func isInNoSwarm(e *engine.Engine) bool {
	return e.Status().Swarm.LocalNodeState == swarm.LocalNodeStateInactive
}

// hasLeft reports whether e has said that it no longer has that ID in a swarm.
// One whose swarm is locked or starting gives no ID, and has not left.
func hasLeft(e *engine.Engine, swarmID string) bool {
	state := e.Status().Swarm
	return state.LocalNodeState == swarm.LocalNodeStateInactive || state.NodeID != "" && state.NodeID != swarmID
}

// departed returns the set of the members that say, when asked now, that they have left. What is
// known of an engine may be older than its joining, if another primary saw to that.
func (f *Fabric) departed(ctx context.Context, record store.Fabric) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	suspects := slices.DeleteFunc(f.engines.Healthy(), func(e *engine.Engine) bool {
		return record.Members[e.ID] == "" || !hasLeft(e, record.Members[e.ID])
	})
	confirmed, _ := fanout.Map(suspects, roster.Concurrency, func(e *engine.Engine) (bool, error) {
		return e.RefreshInfo(ctx) == nil && hasLeft(e, record.Members[e.ID]), nil
	})
	departed := map[string]bool{}
	for i, e := range suspects {
		departed[e.ID] = confirmed[i]
	}
	return departed
}

// prevails reports whether something holds for the first of the ranked engines, or for most.
func prevails(ranked []*engine.Engine, holds func(*engine.Engine) bool) bool {
	count := 0
	for _, e := range ranked {
		if holds(e) {
			count++
		}
	}
	return count > 0 && holds(ranked[0]) || 2*count > len(ranked)
}

// isVouchedFor reports whether the first of the ranked engines, or most, take e for their swarm's manager.
func isVouchedFor(e *engine.Engine, ranked []*engine.Engine) bool {
	swarmID := e.Status().Swarm.NodeID
	return prevails(ranked, func(witness *engine.Engine) bool {
		return witness == e || slices.ContainsFunc(witness.Status().Swarm.RemoteManagers, func(p swarm.Peer) bool { return p.NodeID == swarmID })
	})
}

// heirs returns the members that have become managers since the record was made. Any member
// knows the swarm's ID, so its own word is not enough.
func (f *Fabric) heirs(record store.Fabric) (ids []string) {
	members := f.rank(slices.DeleteFunc(f.engines.All(), func(e *engine.Engine) bool {
		return record.Members[e.ID] == "" || hasLeft(e, record.Members[e.ID])
	}))
	for _, e := range members {
		if !record.Managers[e.ID] && e.Status().Swarm.ControlAvailable && isVouchedFor(e, members) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}
