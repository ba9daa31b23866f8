package lookup

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Replaced knows which containers to keep out of the inventory because they have been replaced. A name then
// means the replacement from the first moment.
//
// It is a copy of the store's list, and the inventory must go by this copy alone. If the inventory asked the
// store, a container that joined and left the list between two calls of Sync would be hidden for ever.
type Replaced struct {
	Store   *store.Store
	Engines *view.Roster

	syncing sync.Mutex
	ids     atomic.Pointer[map[string]bool]
}

func (l *Replaced) all() map[string]bool {
	if ids := l.ids.Load(); ids != nil {
		return *ids
	}
	return nil
}

// Hides reports whether a container is to be left out of the inventory.
func (l *Replaced) Hides(containerID string) bool { return l.all()[containerID] }

// Sync copies the store's list, and has the engines report again each container that has joined or left it.
func (l *Replaced) Sync() {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	was, is := l.all(), map[string]bool{}
	for _, replaced := range l.Store.Tasks.Replaced() {
		is[replaced.ContainerID] = true
	}
	l.ids.Store(&is)
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)) {
		if was[id] != is[id] {
			for _, e := range l.Engines.All() { // Its node may have come back under a new ID.
				e.Mirror.Republish(id)
			}
		}
	}
}
