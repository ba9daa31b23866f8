// Package builders gives each client one node to build on.
//
// Nothing ties the several connections of one build together, so all that a
// client opens must reach the same engine. It keeps that engine, and so its
// build cache, for as long as the node is well and not cordoned.
package builders

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// currentBuildKit is the first API version whose BuildKit has all that today's
// buildx and Compose take for granted.
const currentBuildKit = "1.44"

// Assigner is safe for concurrent use.
type Assigner struct {
	engines *roster.Roster
	store   *store.Store
	mu      sync.Mutex // one assignment at a time, so that they spread and agree
}

// NewAssigner returns an assigner that chooses among engines.
func NewAssigner(engines *roster.Roster, store *store.Store) *Assigner {
	return &Assigner{engines: engines, store: store}
}

// For returns the builder of a client.
func (a *Assigner) For(ctx context.Context, client string) (*engine.Engine, error) {
	if e := a.current(client); e != nil {
		return e, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := a.current(client); e != nil {
		return e, nil
	}
	candidates := a.engines.Working()
	if len(candidates) == 0 {
		return nil, roster.ErrNoneHealthy
	}
	clients := map[string]int{}
	for _, nodeID := range a.store.Builders() {
		clients[nodeID]++
	}
	chosen := slices.MinFunc(candidates, func(x, y *engine.Engine) int {
		return cmp.Or(cmp.Compare(drawbacks(x), drawbacks(y)), cmp.Compare(clients[x.ID], clients[y.ID]))
	})
	return chosen, a.store.PutBuilder(ctx, client, chosen.ID)
}

func (a *Assigner) current(client string) *engine.Engine {
	if e := a.engines.ByID(a.store.Builder(client)); e != nil && (e.TakesWork() || slices.Contains(a.engines.Working(), e)) {
		return e
	}
	return nil
}

// drawbacks weighs what makes a node a worse builder, the gravest highest.
func drawbacks(e *engine.Engine) (weight int) {
	status := e.Status()
	if status.Health < 100 {
		weight += 4
	}
	// Clients take the manager's platform, which /version reports, for the default.
	if status.Platforms[0] != (engine.Platform{OS: "linux", Architecture: runtime.GOARCH}) {
		weight += 2
	}
	if !status.API.Has(currentBuildKit) {
		weight++
	}
	return weight
}
