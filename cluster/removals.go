package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// A restored store lacks the removals that came after its backup. So some agents keep a
// sealed note of each removal, and the primary repeats any that its store does not have.

// removalKeepers is how many agents are told of a removal.
const removalKeepers = 16

// keepersOfRemoval returns the nodes that have belonged the longest, which an old backup knows too.
func (c *Cluster) keepersOfRemoval() []*engine.Engine {
	seniority := c.config.Store.Seniority
	healthy := slices.SortedFunc(slices.Values(c.engines.Healthy()), func(a, b *engine.Engine) int {
		return cmp.Compare(seniority(a.ID), seniority(b.ID))
	})
	return healthy[:min(len(healthy), removalKeepers)]
}

func (c *Cluster) announceRemoval(ctx context.Context, keepers []*engine.Engine, id string) {
	ctx, cancel := context.WithTimeout(ctx, labelsTimeout)
	defer cancel()
	_ = fanout.Each(keepers, removalKeepers, func(e *engine.Engine) error { // one that has heard is enough
		return c.config.Agents.TellRemoval(ctx, e.ID, e.Status().Addr, id)
	})
}

// noteRemovals takes the removals that an agent has kept.
func (c *Cluster) noteRemovals(ids []string) {
	for _, id := range ids {
		if !c.config.Store.Removed(id) {
			c.lostRemovals.Store(id, true)
		}
	}
}

// finishRemovals repeats the removals that the store has lost, and completes those that an
// earlier primary began. What fails is tried again in the next round.
func (c *Cluster) finishRemovals(ctx context.Context) {
	shared := c.config.Store
	for key := range c.lostRemovals.Range {
		id := key.(string)
		// A manager of the restored cluster is there by its operator's later word.
		if shared.Removed(id) || shared.IsManager(id) || shared.BanNode(ctx, id) == nil {
			c.lostRemovals.Delete(id)
		}
	}
	_ = shared.DismissRemoved(ctx)
}
