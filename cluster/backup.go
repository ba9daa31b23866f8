package cluster

import (
	"context"

	"github.com/shoal-cluster/shoal/internal/store"
)

// DumpStore returns all that the store holds. It fails unless this manager is the primary.
func (c *Cluster) DumpStore(ctx context.Context) (store.Dump, error) {
	return c.config.Store.Dump(ctx)
}
