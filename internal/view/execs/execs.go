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
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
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
		var silent []*engine.Engine
		if e, silent = x.search(ctx, id); e == nil && len(silent) > 0 {
			return nil, fault.Unavailable("cannot tell whether there is an exec %s: node %s does not answer", id, roster.Names(silent))
		}
	}
	if e == nil {
		return nil, fault.NotFound("No such exec instance: %s", id)
	}
	return e, roster.Reachable(e, "exec "+id)
}

// search returns the engine that has an exec, or else those that did not say whether they do.
func (x *Index) search(ctx context.Context, id string) (_ *engine.Engine, silent []*engine.Engine) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	var found atomic.Pointer[engine.Engine]
	silent = x.engines.Ask(func(e *engine.Engine) bool {
		_, err := e.Fetch(ctx, engine.Call{Path: "/exec/" + id + "/json"})
		if err == nil {
			found.Store(e)
			x.Add(id, e)
			cancel()
		}
		return err == nil || engine.Refused(err)
	})
	return found.Load(), silent
}
