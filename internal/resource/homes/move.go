package homes

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// BeginMove records a move, which hides the copy that the move is about to make. The caller holds the name's lock,
// as it does for CommitMove and EndMove.
func (r *Register) BeginMove(ctx context.Context, name string, move store.Move) error {
	home := r.Home(name)
	home.Nodes, home.Move = with(home.Nodes, move.From), &move
	return r.Put(ctx, home)
}

// CommitMove shows the copy and hides the source, in one write.
func (r *Register) CommitMove(ctx context.Context, name, digest string) error {
	home := r.Home(name)
	move := *home.Move
	move.Digest = digest
	home.Nodes = slices.DeleteFunc(with(home.Nodes, move.To), func(id string) bool { return id == move.From })
	home.Move = &move
	return r.Put(ctx, home)
}

// EndMove deletes the record of a move. A volume that the move still hid becomes visible.
func (r *Register) EndMove(ctx context.Context, name string) error {
	home := r.Home(name)
	home.Move = nil
	if err := r.Put(ctx, home); err != nil {
		return err
	}
	return r.Record(ctx, name)
}

// HidesOn reports whether a move may be hiding anything on e.
func (r *Register) HidesOn(e *view.Engine) bool {
	hidesOnE := func(home store.Home) bool { return home.Move.HiddenOn() == e.ID }
	return slices.ContainsFunc(r.store.Homes.All(string(r.kind)), hidesOnE)
}

// hides reports whether a resource is the one that a move is to remove.
func hides(move *store.Move, resource *view.Resource) bool {
	return move.HiddenOn() == resource.Engine.ID && (move.Committed() || resource.Labels[label.Move] == move.ID)
}

// with returns a sorted copy of ids that includes id.
func with(ids []string, id string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(ids), id))))
}
