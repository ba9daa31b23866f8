package homes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// lateEffect is how long after a lost answer the call may still take effect on a healthy engine.
const lateEffect = 3 * time.Second

// Lock keeps others from creating, moving or removing anything of that name. When it returns, the view of the
// healthy nodes shows the outcome of every earlier change to the name.
func (r *Register) Lock(ctx context.Context, name string) (unlock func(), err error) {
	if unlock, err = r.turns.Take(ctx, name); err == nil {
		if err = r.confirm(ctx, name); err == nil {
			return unlock, nil
		}
		unlock()
	}
	return nil, fmt.Errorf("wait for an earlier change to %s %s: %w", r.kind, name, err)
}

// Describe calls describe without the name's lock, which is enough in most cases. If that finds nothing, the
// resource may be in the middle of a create or a move, so Describe takes the lock and calls it again.
func (r *Register) Describe(ctx context.Context, name string, describe func() (string, error)) (string, error) {
	if described, err := describe(); !errdefs.IsNotFound(err) {
		return described, err
	}
	unlock, err := r.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	return describe()
}

// Create stores home with e among its nodes, and then makes the call that creates the resource on e. Because the
// store is written first, a manager that dies or cannot write leaves nothing behind that the next primary does not
// know of. The caller holds the name's lock.
func (r *Register) Create(ctx context.Context, e *view.Engine, home store.Home, call func() error) error {
	was := r.Home(home.Name)
	home.Nodes = With(home.Nodes, e.ID)
	if err := r.update(ctx, was, home); err != nil {
		return fmt.Errorf("%s %s was not created: %w", r.kind, home.Name, err)
	}
	err := r.Change(ctx, e, home.Name, "created", call)
	if err != nil && !engine.OutcomeUnknown(err) {
		_ = r.update(ctx, home, was) // If this fails, Sync corrects the record.
	}
	return err
}

// Change makes a call that changes a resource on e, and then updates the view and the store. It succeeds if the
// call does: if the update fails, Sync or the next holder of the lock makes up for it. Done describes the effect
// for error messages, as in "removed". The caller holds the name's lock.
func (r *Register) Change(ctx context.Context, e *view.Engine, name, done string, call func() error) error {
	switch err := call(); {
	case engine.OutcomeUnknown(err):
		r.markUnconfirmed(name, e, lateEffect)
		return fmt.Errorf("%w; %s %s may have been %s all the same", err, r.kind, name, done)
	case err != nil:
		return err
	}
	if e.Mirror.RefreshResources(ctx, r.kind) != nil {
		r.markUnconfirmed(name, e, 0)
	}
	_ = r.Record(ctx, name)
	return nil
}

// unconfirmedCall is a call whose effect the view of its engine may not show yet.
type unconfirmedCall struct {
	since time.Time
	// lasts is how long the call may still take effect, while the engine is healthy.
	lasts time.Duration
}

func (r *Register) markUnconfirmed(name string, e *view.Engine, lasts time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unconfirmed[name] == nil {
		r.unconfirmed[name] = map[*view.Engine]unconfirmedCall{}
	}
	r.unconfirmed[name][e] = unconfirmedCall{time.Now(), lasts}
}

func (r *Register) unconfirmedCalls(name string) map[*view.Engine]unconfirmedCall {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.unconfirmed[name])
}

// confirm reads again each healthy engine that has an unconfirmed call about a name. For an unhealthy engine the
// call stays unconfirmed, and the store goes on saying that the node has the resource.
func (r *Register) confirm(ctx context.Context, name string) error {
	for e, call := range r.unconfirmedCalls(name) {
		if r.engines.ByID(e.ID) == e {
			if !e.Healthy() {
				continue
			}
			since := slices.MaxFunc([]time.Time{call.since, e.Status().Since}, time.Time.Compare)
			if !pace.Pause(ctx, time.Until(since.Add(call.lasts))) {
				return context.Cause(ctx)
			}
			if err := e.Mirror.RefreshResources(ctx, r.kind); err != nil {
				return err
			}
		}
		r.mu.Lock()
		if delete(r.unconfirmed[name], e); len(r.unconfirmed[name]) == 0 {
			delete(r.unconfirmed, name)
		}
		r.stale[name] = true
		r.mu.Unlock()
	}
	return nil
}
