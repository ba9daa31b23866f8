package homes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// landingTime is how long a healthy engine is given to finish a call whose answer was lost.
const landingTime = 3 * time.Second

// Lock keeps others from creating, moving or removing what has the name. When it returns, the
// view of the healthy nodes shows how every earlier change to the name has ended.
func (r *Register) Lock(ctx context.Context, name string) (unlock func(), err error) {
	if unlock, err = r.turns.Take(ctx, name); err == nil {
		if err = r.resolveDoubts(ctx, name); err == nil {
			return unlock, nil
		}
		unlock()
	}
	return nil, fmt.Errorf("wait for an earlier change to %s %s: %w", r.kind, name, err)
}

// Create makes a call that creates, on e, what home describes. The store has that before the
// engine does, so that a manager which dies meanwhile, or cannot write, leaves nothing behind
// that the next one does not know. The caller holds the name's lock.
func (r *Register) Create(ctx context.Context, e *engine.Engine, home store.Home, call func() error) error {
	was := r.Home(home.Name)
	home.Nodes = with(home.Nodes, e.ID)
	if err := r.update(ctx, was, home); err != nil {
		return fmt.Errorf("%s %s was not created: %w", r.kind, home.Name, err)
	}
	err := r.Change(ctx, e, home.Name, "created", call)
	if err != nil && !engine.OutcomeUnknown(err) {
		_ = r.update(ctx, home, was) // or else Sync finds that the node has none
	}
	return err
}

// Change makes a call to e about a name. Done is its effect in a word, such as "removed". It
// succeeds if the engine says so. What it then fails to read back or to record is caught up on
// by the next holder of the lock, or by Sync. The caller holds the name's lock.
func (r *Register) Change(ctx context.Context, e *engine.Engine, name, done string, call func() error) error {
	switch err := call(); {
	case engine.OutcomeUnknown(err):
		r.doubt(name, e, landingTime)
		return fmt.Errorf("%w; %s %s may have been %s all the same", err, r.kind, name, done)
	case err != nil:
		return err
	}
	if e.RefreshResources(ctx, r.kind) != nil {
		r.doubt(name, e, 0)
	}
	_ = r.Record(ctx, name)
	return nil
}

// doubt is a call whose effect the view of its engine may not show.
type doubt struct {
	since time.Time
	// lasts is how long the call may still take effect, while the engine is healthy.
	lasts time.Duration
}

func (r *Register) doubt(name string, e *engine.Engine, lasts time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.doubts[name] == nil {
		r.doubts[name] = map[*engine.Engine]doubt{}
	}
	r.doubts[name][e] = doubt{time.Now(), lasts}
}

func (r *Register) doubtsAbout(name string) map[*engine.Engine]doubt {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.doubts[name])
}

// resolveDoubts reads the healthy engines whose view of a name is in doubt. For the others,
// the store goes on saying that they have it.
func (r *Register) resolveDoubts(ctx context.Context, name string) error {
	for e, d := range r.doubtsAbout(name) {
		if r.engines.ByID(e.ID) == e {
			if !e.Healthy() {
				continue
			}
			since := slices.MaxFunc([]time.Time{d.since, e.Status().Since}, time.Time.Compare)
			if !pace.Pause(ctx, time.Until(since.Add(d.lasts))) {
				return context.Cause(ctx)
			}
			if err := e.RefreshResources(ctx, r.kind); err != nil {
				return err
			}
		}
		r.mu.Lock()
		if delete(r.doubts[name], e); len(r.doubts[name]) == 0 {
			delete(r.doubts, name)
		}
		r.unsure[name] = true
		r.mu.Unlock()
	}
	return nil
}

// doubtCreation has a new primary wait for a creation that the last one may have left under way.
func (r *Register) doubtCreation(home store.Home) {
	if home.Request == "" || home.ID != "" {
		return
	}
	for _, id := range home.Nodes {
		if e := r.engines.ByID(id); e != nil {
			r.doubt(home.Name, e, landingTime)
		}
	}
}
