package lookup

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// Hidden knows which containers to keep out of the inventory: those that have been replaced, and the copies of a move
// that has not been committed. A name or an ID then means one container at every moment.
//
// It is a copy of the store's records, and the inventory must go by this copy alone. If the inventory asked the
// store, a container that joined and left the records between two calls of Sync would be hidden for ever.
type Hidden struct {
	Store   *store.Store
	Engines *view.Roster

	syncing sync.Mutex
	latest  atomic.Pointer[hiding]
}

// hiding is the records at one moment, by the engine's ID of the original.
type hiding struct {
	replaced map[string]bool
	moves    map[string]store.Move
	// also, if set, has to hide a container as well.
	also *hiding
	// abandoned has the ID of the target, by [store.AbandonedName].
	abandoned map[string]string
}

func (h *hiding) hides(c *view.Container) bool {
	if h == nil || h.also != nil && !h.also.hides(c) {
		return false
	}
	if own, moving := h.moves[c.ID]; h.replaced[c.ID] || moving && own.HiddenOn() == c.Engine.ID {
		return true
	}
	past := c.Past()
	if past == nil {
		return false
	}
	if h.abandoned[store.AbandonedName(past.Move, past.Original)] != "" {
		return !c.Superseded()
	}
	made := h.moves[past.Original]
	return made.ID == past.Move && made.HiddenOn() == c.Engine.ID
}

// Hides reports whether a container is to be left out of the inventory.
func (l *Hidden) Hides(c *view.Container) bool { return l.latest.Load().hides(c) }

// MoveOf returns the move of an original as Hides knows it, which may be behind the store. It is nil if there is none.
func (l *Hidden) MoveOf(id string) *store.Move {
	if move, moving := cmp.Or(l.latest.Load(), &hiding{}).moves[id]; moving {
		return &move
	}
	return nil
}

// Sync copies the store's records, and has the engines report again each container that they hide or show anew.
func (l *Hidden) Sync() {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	is := &hiding{replaced: map[string]bool{}, moves: map[string]store.Move{}, abandoned: map[string]string{}}
	for _, replaced := range l.Store.Tasks.Replaced() {
		is.replaced[replaced.ContainerID] = true
	}
	for _, home := range l.Store.Homes.All(store.ContainerKind) {
		is.moves[home.Name] = *home.Move
	}
	// These are written before the move's own records are deleted, so they must be read afterwards.
	for _, home := range l.Store.Homes.All(store.AbandonedKind) {
		is.abandoned[home.Name] = home.Nodes[0]
	}
	was := cmp.Or(l.latest.Load(), &hiding{})

	// A copy is shown before its original is hidden, so that the container is never missing, even if an engine reports
	// either of them meanwhile.
	between := new(*is)
	between.also = was
	for _, step := range [][2]*hiding{{was, between}, {between, is}} {
		l.latest.Store(step[1])
		for _, c := range l.changedBy(was, is) {
			if step[0].hides(c) != step[1].hides(c) {
				c.Engine.Mirror.Republish(c.ID)
			}
		}
	}
}

// changedBy returns at least the containers on which two sets of records disagree.
func (l *Hidden) changedBy(was, is *hiding) (changed []*view.Container) {
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(was.replaced)), maps.Keys(is.replaced)) {
		if was.replaced[id] == is.replaced[id] {
			continue
		}
		for _, e := range l.Engines.All() { // Its node may have come back under a new ID.
			if c := e.Mirror.Container(id); c != nil {
				changed = append(changed, c)
			}
		}
	}
	nodeIDs := map[string]bool{}
	for _, moves := range []map[string]store.Move{was.moves, is.moves} {
		for id, move := range moves {
			if was.moves[id] != is.moves[id] {
				nodeIDs[move.From], nodeIDs[move.To] = true, true
			}
		}
	}
	for _, abandoned := range []map[string]string{was.abandoned, is.abandoned} {
		for name, target := range abandoned {
			if was.abandoned[name] != is.abandoned[name] {
				nodeIDs[target] = true
			}
		}
	}
	for id := range nodeIDs {
		if e := l.Engines.ByID(id); e != nil {
			changed = append(changed, e.Mirror.Containers()...)
		}
	}
	return changed
}
