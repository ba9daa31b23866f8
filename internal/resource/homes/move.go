package homes

import (
	"context"
	"fmt"
	"slices"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// EndMove deletes the record of a volume's move, once the view shows what the move has left. A volume that the move
// still hid becomes visible.
func (r *Register) EndMove(ctx context.Context, name string) error {
	unlock, err := r.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	home := r.Home(name)
	if home.Move == nil {
		return nil
	}
	for _, id := range []string{home.Move.From, home.Move.To} {
		if e := r.engines.ByID(id); e != nil {
			if err := e.Mirror.RefreshResources(ctx, r.kind); err != nil {
				return err
			}
		}
	}
	home.Move = nil
	if err := r.Put(ctx, home); err != nil {
		return err
	}
	return r.Record(ctx, name)
}

// MarkPartial keeps containers from taking the unverified copy of a volume for the whole.
func (r *Register) MarkPartial(ctx context.Context, name string) error {
	unlock, err := r.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	home := r.Home(name)
	home.Nodes, home.Partial = With(home.Nodes, home.Move.To), true
	return r.Put(ctx, home)
}

// HidesOn reports whether a move to or from e may be hiding anything, which would appear if its twin were removed.
func (r *Register) HidesOn(e *view.Engine) bool {
	hidesOnE := func(home store.Home) bool {
		return home.Move != nil && (home.Move.From == e.ID || home.Move.To == e.ID)
	}
	return slices.ContainsFunc(r.store.Homes.All(string(r.kind)), hidesOnE)
}

// hides reports whether a resource is the one that a move is to remove.
func (r *Register) hides(move *store.Move, resource *view.Resource) bool {
	madeBy := resource.Labels[label.Move]
	if madeBy != "" && r.store.Homes.Abandoned(madeBy, resource.Name) {
		return true
	}
	return move.HiddenOn() == resource.Engine.ID && (move.Committed() || madeBy == move.ID)
}

// Uncleared returns the error for a change to a thing that must wait until its interrupted move has been cleared up.
func Uncleared(engines *view.Roster, subject string, move *store.Move) error {
	wayOut := "try again in a moment"
	for _, id := range []string{move.From, move.To} {
		if e := engines.ByID(id); e != nil && !e.Healthy() {
			wayOut = fmt.Sprintf("wait for node %s or, if it is gone for good, run `docker node rm %[1]s`", e.Name())
		}
	}
	return fault.Conflict("the last move of %s has not been cleared up yet: %s", subject, wayOut)
}

// With returns a sorted copy of ids that includes id.
func With(ids []string, id string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(ids), id))))
}
