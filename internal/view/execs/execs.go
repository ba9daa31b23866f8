// Package execs remembers which engine runs each exec, and how each exec's output ended.
//
// The routes that use an exec do not name its container, and no route lists execs, so the mirror cannot hold them.
package execs

import (
	"context"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	maxRemembered = 1 << 16
	searchTimeout = 5 * time.Second
)

// Index maps execs to their engines. It is safe for concurrent use.
type Index struct {
	engines *view.Roster
	nodeIDs *lru.Cache[string, string]
}

// NewIndex returns an index of the execs on engines.
func NewIndex(engines *view.Roster) *Index {
	nodeIDs, _ := lru.New[string, string](maxRemembered) // fails only for a size below 1
	return &Index{engines: engines, nodeIDs: nodeIDs}
}

// Add records an exec's engine.
func (x *Index) Add(id string, e *view.Engine) { x.nodeIDs.Add(id, e.ID) }

// Find returns an exec's engine. It asks all engines about an exec that it does not know, such as one that was
// created before this manager started, or directly on an engine.
func (x *Index) Find(ctx context.Context, id string) (*view.Engine, error) {
	nodeID, _ := x.nodeIDs.Get(id)
	e := x.engines.ByID(nodeID)
	if e == nil && engine.IsID(id) {
		var silent []*view.Engine
		if e, silent = x.search(ctx, id); e == nil && len(silent) > 0 {
			const format = "cannot tell whether there is an exec %s: node %s does not answer"
			return nil, fault.Unavailable(format, id, view.Names(silent))
		}
	}
	if e == nil {
		return nil, fault.NotFound("No such exec instance: %s", id)
	}
	return e, view.Reachable(e, "exec "+id)
}

// search returns the engine that has an exec, or nil and the engines that did not answer.
func (x *Index) search(ctx context.Context, id string) (_ *view.Engine, silent []*view.Engine) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	var found atomic.Pointer[view.Engine]
	silent = x.engines.Ask(func(e *view.Engine) bool {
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
