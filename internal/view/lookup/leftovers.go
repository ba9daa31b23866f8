package cluster

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// hiddenSet has the IDs of the containers that the inventory leaves out. It follows the store's
// leftovers, but the inventory must go by it alone: a container that was hidden on the store's
// word, between two looks at the store, would never be shown again.
type hiddenSet struct {
	syncing sync.Mutex
	ids     atomic.Pointer[map[string]bool]
}

func (h *hiddenSet) all() map[string]bool {
	if ids := h.ids.Load(); ids != nil {
		return *ids
	}
	return nil
}

// followLeftovers keeps up with what the primary has replaced.
func (c *Cluster) followLeftovers(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.config.Store.Changed()
		c.syncLeftovers()
		select {
		case <-changed:
			pace.Pause(ctx, storePause)
		case <-ctx.Done():
		}
	}
}

// syncLeftovers takes the containers that have been replaced out of the inventory, so that
// a name means the replacement from the first moment, and puts back those since renamed.
func (c *Cluster) syncLeftovers() {
	c.hidden.syncing.Lock()
	defer c.hidden.syncing.Unlock()
	was, is := c.hidden.all(), map[string]bool{}
	for _, leftover := range c.config.Store.Leftovers() {
		is[leftover.ContainerID] = true
	}
	c.hidden.ids.Store(&is)
	for _, set := range []map[string]bool{was, is} {
		for id := range set {
			if was[id] == is[id] {
				continue
			}
			for _, e := range c.engines.All() { // its node may be back under a new key
				e.Retell(id)
			}
		}
	}
}
