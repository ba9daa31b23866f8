// Package roster is the list of a cluster's engines.
package roster

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// Concurrency bounds a call that goes to many engines at once.
const Concurrency = 64

// ErrNoneHealthy refuses a request that any node could serve.
var ErrNoneHealthy = fault.Unavailable("no node of the cluster is healthy and active: see docker node ls")

// Roster is safe for concurrent use. The zero value is empty.
type Roster struct {
	mu   sync.RWMutex
	byID map[string]*engine.Engine
	all  []*engine.Engine // in the order of their IDs
}

// Add puts an engine on the roster.
func (r *Roster) Add(e *engine.Engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string]*engine.Engine{}
	}
	r.byID[e.ID] = e
	if i, found := r.place(e.ID); found {
		r.all[i] = e
	} else {
		r.all = slices.Insert(r.all, i, e)
	}
}

// Remove takes an engine off the roster.
func (r *Roster) Remove(e *engine.Engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, e.ID)
	if i, found := r.place(e.ID); found {
		r.all = slices.Delete(r.all, i, i+1)
	}
}

func (r *Roster) place(id string) (i int, found bool) {
	return slices.BinarySearchFunc(r.all, id, func(e *engine.Engine, id string) int { return cmp.Compare(e.ID, id) })
}

// ByID returns the engine with the given node ID, or nil.
func (r *Roster) ByID(id string) *engine.Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

// All returns every engine, in the order of their IDs.
func (r *Roster) All() []*engine.Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.all)
}

// Healthy returns the engines that are well, in the order of their IDs.
func (r *Roster) Healthy() []*engine.Engine {
	return slices.DeleteFunc(r.All(), func(e *engine.Engine) bool { return !e.Healthy() })
}

// Working returns the healthy engines that are not cordoned, in the order of their IDs.
// Those that fail to run containers are among them only if there are no others.
func (r *Roster) Working() []*engine.Engine {
	if working := slices.DeleteFunc(r.All(), func(e *engine.Engine) bool { return !e.TakesWork() }); len(working) > 0 {
		return working
	}
	return slices.DeleteFunc(r.Healthy(), func(e *engine.Engine) bool { return e.Status().Cordoned })
}

// Unread returns the engines that belong to the cluster by the store's account, and of which
// this manager has no view, read or saved. What they hold is unknown.
func (r *Roster) Unread(known *store.Store) []*engine.Engine {
	return slices.DeleteFunc(r.All(), func(e *engine.Engine) bool {
		if e.Status().State != engine.Pending {
			return true
		}
		_, belongs := known.Node(e.ID)
		return !belongs
	})
}

// Reachable returns nil if e is healthy, and otherwise an error which says that
// subject is on it.
func Reachable(e *engine.Engine, subject string) error {
	status := e.Status()
	if status.State == engine.Healthy {
		return nil
	}
	if status.Err == nil {
		return fault.Unavailable("%s is on node %s, which is still being read", subject, status.Name)
	}
	return fault.Unavailable("%s is on unhealthy node %s: %v", subject, status.Name, status.Err)
}

// Names words a list of nodes for a message, leaving out the tail of a long one.
func Names(engines []*engine.Engine) string {
	var names []string
	for _, e := range engines {
		names = append(names, cmp.Or(e.Name(), e.ID))
	}
	slices.Sort(names)
	return human.List(slices.Compact(names))
}

// Named returns the engine whose node has the given name or ID, or nil.
func (r *Roster) Named(name string) *engine.Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, e := range r.byID {
		if name != "" && e.Name() == name {
			return e
		}
	}
	return r.byID[name]
}

// Of returns the engines that the containers are on, each once.
func Of(containers []*engine.Container) []*engine.Engine {
	engines := map[*engine.Engine]bool{}
	for _, c := range containers {
		engines[c.Engine] = true
	}
	return slices.Collect(maps.Keys(engines))
}

// Selected reports whether e passes the "node" filter, by its name or its ID.
func Selected(args filters.Args, e *engine.Engine) bool {
	return args.ExactMatch("node", e.Name()) || args.ExactMatch("node", e.ID)
}
