// Package execs knows which engine runs an exec. The routes that use one do
// not name its container, and no route lists them. It also knows how each
// exec's output ended.
package execs

import (
	"context"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/roster"
)

const (
	remembered    = 1 << 16
	searchTimeout = 5 * time.Second
)

// Index is safe for concurrent use.
type Index struct {
	engines *roster.Roster
	nodeIDs *lru.Cache[string, string]
}

// NewIndex returns an index of the execs on engines.
func NewIndex(engines *roster.Roster) *Index {
	nodeIDs, _ := lru.New[string, string](remembered) // fails only for a size below 1
	return &Index{engines: engines, nodeIDs: nodeIDs}
}

// Add records an exec's engine.
func (x *Index) Add(id string, e *engine.Engine) { x.nodeIDs.Add(id, e.ID) }

// Find returns an exec's engine. One that was made before this manager started,
// or directly on an engine, is searched for.
func (x *Index) Find(ctx context.Context, id string) (*engine.Engine, error) {
	nodeID, _ := x.nodeIDs.Get(id)
	e := x.engines.ByID(nodeID)
	if e == nil && engine.IsID(id) {
		e = x.search(ctx, id)
	}
	if e == nil {
		return nil, fault.NotFound("No such exec instance: %s", id)
	}
	return e, roster.Reachable(e, "exec "+id)
}

func (x *Index) search(ctx context.Context, id string) *engine.Engine {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	var found atomic.Pointer[engine.Engine]
	// All engines but one are expected to fail.
	_ = fanout.Each(x.engines.Healthy(), roster.Concurrency, func(e *engine.Engine) error {
		_, err := e.Fetch(ctx, engine.Call{Path: "/exec/" + id + "/json"})
		if err == nil {
			found.Store(e)
			x.Add(id, e)
			cancel()
		}
		return err
	})
	return found.Load()
}
