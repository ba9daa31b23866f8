// Package builds gives each client one node to build on, and finds the images that a build starts from.
//
// A build uses several connections, and nothing shows which of them belong together. So all of a client's
// connections must reach the same engine, which is called its builder. A client keeps its builder, and with it its
// build cache, for as long as that node is healthy and not cordoned.
package builds

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// currentBuildKit is the first API version whose BuildKit has every feature that current buildx and Compose assume.
const currentBuildKit = "1.44"

// maxClients bounds the table of builders. Short-lived clients, such as CI runners with a new
// address each, would otherwise fill it for ever.
const maxClients = 4096

// Assigner assigns builders to clients, and keeps the assignments in the store. It is safe for concurrent use.
type Assigner struct {
	engines *view.Roster
	store   *store.Store
	recent  *lru.Cache[string, struct{}] // the clients that this manager has served most recently
	mu      sync.Mutex                   // held to assign, so that clients spread out and none gets two builders
}

// NewAssigner returns an assigner that chooses among engines.
func NewAssigner(engines *view.Roster, store *store.Store) *Assigner {
	// Only half as many clients count as recent, so makeRoom can always forget half of a full table at once.
	recent, _ := lru.New[string, struct{}](maxClients / 2) // fails only for a size below 1
	return &Assigner{engines: engines, store: store, recent: recent}
}

// For returns the builder of a client, and assigns one if it has none.
func (a *Assigner) For(ctx context.Context, client string) (*view.Engine, error) {
	a.recent.Add(client, struct{}{})
	if e := a.Current(client); e != nil {
		return e, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := a.Current(client); e != nil {
		return e, nil
	}
	candidates := a.engines.Working()
	if len(candidates) == 0 {
		return nil, view.ErrNoneHealthy
	}
	if err := a.makeRoom(ctx); err != nil {
		return nil, err
	}
	clients := map[string]int{}
	for _, nodeID := range a.store.Builders.All() {
		clients[nodeID]++
	}
	chosen := slices.MinFunc(candidates, func(x, y *view.Engine) int {
		return cmp.Or(cmp.Compare(drawbacks(x), drawbacks(y)), cmp.Compare(clients[x.ID], clients[y.ID]))
	})
	return chosen, a.store.Builders.Put(ctx, client, chosen.ID)
}

// makeRoom forgets half of a full table, from among the clients that have not been served
// recently. Such a client loses nothing but its warm cache.
func (a *Assigner) makeRoom(ctx context.Context) error {
	builders := a.store.Builders.All()
	if len(builders) < maxClients || a.store.Format() < 2 {
		return nil
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(builders)), a.recent.Contains)
	return a.store.Builders.Forget(ctx, idle[:maxClients/2])
}

// Current returns the builder that a client has, or nil if its next build would get a new one.
func (a *Assigner) Current(client string) *view.Engine {
	e := a.engines.ByID(a.store.Builders.Get(client))
	if e != nil && (e.TakesWork() || slices.Contains(a.engines.Working(), e)) {
		return e
	}
	return nil
}

// drawbacks scores what makes a node a worse builder. Each drawback outweighs all of the lesser ones together.
func drawbacks(e *view.Engine) int {
	status := e.Status()
	// Clients assume that builds are for the platform that /version reports, which is the manager's.
	foreign := status.Platforms[0] != engine.Platform{OS: "linux", Architecture: runtime.GOARCH}
	return catalog.Rank(status.Health < 100, foreign, !status.API.Has(currentBuildKit))
}
