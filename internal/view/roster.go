package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// Concurrency is how many engines are called at once, when a call goes to many.
const Concurrency = 64

// ErrNoneHealthy refuses a request that any node could serve.
var ErrNoneHealthy = fault.Unavailable("no node of the cluster is healthy and active: see docker node ls")

// Roster is the list of a cluster's engines. It is safe for concurrent use, and its zero value is empty.
type Roster struct {
	mu  sync.RWMutex
	all []*Engine // in the order of their IDs

	revision atomic.Uint64
}

// Revision returns a number that changes when an engine is added or removed.
func (r *Roster) Revision() uint64 { return r.revision.Load() }

// Add puts an engine on the roster, in place of any with the same ID.
func (r *Roster) Add(e *Engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from, to := r.find(e.ID)
	r.all = slices.Replace(r.all, from, to, e)
	r.revision.Add(1)
}

// Remove takes an engine off the roster.
func (r *Roster) Remove(e *Engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from, to := r.find(e.ID)
	r.all = slices.Delete(r.all, from, to)
	r.revision.Add(1)
}

// find returns the span of r.all that has the ID. If no engine has it, the span is empty and where it would be.
func (r *Roster) find(id string) (from, to int) {
	i, found := slices.BinarySearchFunc(r.all, id, func(e *Engine, id string) int { return cmp.Compare(e.ID, id) })
	if found {
		return i, i + 1
	}
	return i, i
}

// ByID returns the engine with the given node ID, or nil.
func (r *Roster) ByID(id string) *Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if from, to := r.find(id); from < to {
		return r.all[from]
	}
	return nil
}

// Named returns the engine whose node has the given name or ID, or nil.
func (r *Roster) Named(name string) *Engine {
	byID := r.ByID(name)
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, e := range r.all {
		if name != "" && e.Name() == name {
			return e
		}
	}
	return byID
}

// All returns every engine, in the order of their IDs.
func (r *Roster) All() []*Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.all)
}

// Healthy returns the Healthy engines, in the order of their IDs.
func (r *Roster) Healthy() []*Engine {
	return slices.DeleteFunc(r.All(), func(e *Engine) bool { return !e.Healthy() })
}

// Working returns the healthy engines that are not cordoned, in the order of their IDs.
// Those that fail to run containers are among them only if there are no others.
func (r *Roster) Working() []*Engine {
	if working := slices.DeleteFunc(r.All(), func(e *Engine) bool { return !e.TakesWork() }); len(working) > 0 {
		return working
	}
	return slices.DeleteFunc(r.Healthy(), func(e *Engine) bool { return e.Status().Cordoned })
}

// Unread returns the engines that the store lists as members, but that this manager has neither read nor restored
// from a saved view. What they hold is unknown.
func (r *Roster) Unread(known *store.Store) []*Engine {
	return slices.DeleteFunc(r.All(), func(e *Engine) bool {
		if e.Status().State != Pending {
			return true
		}
		_, belongs := known.Nodes.Get(e.ID)
		return !belongs
	})
}

// HasAgent reports whether a node joined through an agent. Such a node is known by its key, and one from
// a list or a file by its HOST:PORT.
func HasAgent(nodeID string) bool { return !strings.Contains(nodeID, ":") }

// Reachable returns nil if e is healthy, and otherwise an error which says that
// subject is on it.
func Reachable(e *Engine, subject string) error {
	status := e.Status()
	if status.State == Healthy {
		return nil
	}
	if status.Err == nil {
		return fault.Unavailable("%s is on node %s, which is still being read", subject, status.Name)
	}
	return fault.Unavailable("%s is on unhealthy node %s: %v", subject, status.Name, status.Err)
}

// Names formats the engines' names for a message, and leaves out the end of a long list.
func Names(engines []*Engine) string {
	var names []string
	for _, e := range engines {
		names = append(names, cmp.Or(e.Name(), e.ID))
	}
	slices.Sort(names)
	return human.List(slices.Compact(names))
}

// EnginesOf returns the engines that the containers are on, each once.
func EnginesOf(containers []*Container) []*Engine {
	engines := map[*Engine]bool{}
	for _, c := range containers {
		engines[c.Engine] = true
	}
	return slices.Collect(maps.Keys(engines))
}

// Selected reports whether e passes the "node" filter, by its name or its ID.
func Selected(args filters.Args, e *Engine) bool {
	return args.ExactMatch("node", e.Name()) || args.ExactMatch("node", e.ID)
}

// Ask calls answers for every Healthy engine. It returns the engines for which that is false, and the Unhealthy ones.
// It leaves out engines that have never been read, or that are in the cluster as another node.
func (r *Roster) Ask(answers func(*Engine) bool) (silent []*Engine) {
	silent, _ = fanout.Map(r.All(), Concurrency, func(e *Engine) (*Engine, error) {
		if s := e.Status(); s.State == Pending || s.Duplicate || s.State == Healthy && answers(e) {
			return nil, nil
		}
		return e, nil
	})
	return slices.DeleteFunc(silent, func(e *Engine) bool { return e == nil })
}
