package locality

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// A request that takes subjects waits for their users. For barringWait it keeps new ones out, so that its turn comes.
// Then it lets them pass for up to yieldingWait, so that one slow client does not hold up all.
const (
	barringWait  = 2 * time.Second
	yieldingWait = time.Minute
)

// Subject names a container, a volume or a network to a [Need] or a [Gate].
func Subject[Kind ~string](kind Kind, name string) string { return string(kind) + " " + name }

// Leftovers names what a move of a thing has yet to clear up.
func Leftovers(subject string) string { return "leftovers of " + subject }

// Stopped names all that is not in use on a node. A prune takes it, and a move to or from the node uses it.
func Stopped(e *view.Engine) string { return Subject("node", e.ID) }

// A Gate keeps things in place while requests use them, and keeps requests from things that move. It is a
// read-write lock for each subject. The zero value is ready for use.
//
// A request enters with all its subjects at once, and from then on waits only for those that entered before it. So no
// two can wait for each other, provided that each releases its hold before it enters again.
type Gate struct {
	released pace.Broadcast

	mu    sync.Mutex
	users map[string]int
	taken map[string]bool
}

// A Hold is a request's place inside a Gate. A nil one holds nothing.
type Hold struct {
	gate        *Gate
	used, taken []string
	release     sync.Once
}

// Enter waits until nobody has taken any of the subjects, and nobody else uses those that are to be taken. If a user
// stays for long, it fails with a conflict.
func (g *Gate) Enter(ctx context.Context, use, take []string) (*Hold, error) {
	if len(use)+len(take) == 0 {
		return nil, nil
	}
	isTaken := func(subject string) bool { return slices.Contains(take, subject) }
	use = slices.DeleteFunc(slices.Clone(use), isTaken)
	for {
		h := &Hold{gate: g, used: use, taken: take}
		if !h.enter() {
			if err := g.released.Await(ctx, h.enter); err != nil {
				return nil, err
			}
		}
		if len(take) == 0 || g.awaitUnused(ctx, take, barringWait) == nil {
			return h, nil
		}
		h.Release()
		if err := g.awaitUnused(ctx, take, yieldingWait); err != nil {
			return nil, err
		}
	}
}

func (h *Hold) enter() bool {
	g := h.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	isTaken := func(subject string) bool { return g.taken[subject] }
	if slices.ContainsFunc(h.used, isTaken) || slices.ContainsFunc(h.taken, isTaken) {
		return false
	}
	if g.users == nil {
		g.users, g.taken = map[string]int{}, map[string]bool{}
	}
	for _, subject := range h.used {
		g.users[subject]++
	}
	for _, subject := range h.taken {
		g.taken[subject] = true
	}
	return true
}

func (g *Gate) awaitUnused(ctx context.Context, subjects []string, limit time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var inUse int
	err := g.released.Await(limited, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		inUse = slices.IndexFunc(subjects, func(subject string) bool { return g.users[subject] > 0 })
		return inUse < 0
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fault.Conflict("%s cannot move while another request uses it, such as a slow export: "+
		"try again when that has ended", subjects[inUse])
}

// Covers reports whether h is as good as a hold that has entered with these subjects.
func (h *Hold) Covers(use, take []string) bool {
	if h == nil {
		return len(use)+len(take) == 0
	}
	notTaken := func(subject string) bool { return !slices.Contains(h.taken, subject) }
	notHeld := func(subject string) bool { return notTaken(subject) && !slices.Contains(h.used, subject) }
	return !slices.ContainsFunc(take, notTaken) && !slices.ContainsFunc(use, notHeld)
}

// Release ends the hold. It may be called more than once.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.release.Do(func() {
		g := h.gate
		defer g.released.Announce()
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, subject := range h.used {
			if g.users[subject]--; g.users[subject] == 0 {
				delete(g.users, subject)
			}
		}
		for _, subject := range h.taken {
			delete(g.taken, subject)
		}
	})
}
