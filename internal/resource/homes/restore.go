package homes

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// CheckAbsent confirms that a name which neither the view nor the store knows is really unused. It fails while
// some node has been away since a restore, because that node may have got the resource after the backup was taken.
func (r *Register) CheckAbsent(name string) error {
	away := r.away(r.store.Unrecorded(string(r.kind)).Nodes)
	if len(away) == 0 {
		return nil
	}
	return fault.Unavailable("%s %s may be on %s, which has been away since the manager was restored: "+
		"wait for that, remove it with docker node rm, or name the node, as in NODE/%[2]s", r.kind, name, roster.Names(away))
}

// newlyRead returns the nodes whose records have been incomplete since a restore, and can now be completed from
// the view.
func (r *Register) newlyRead() []string {
	unrecorded := slices.Clone(r.store.Unrecorded(string(r.kind)).Nodes)
	return slices.DeleteFunc(unrecorded, func(id string) bool { return !r.viewIsComplete(id) })
}

// markRecorded stores that the records of these nodes are complete again.
func (r *Register) markRecorded(ctx context.Context, nodeIDs []string) error {
	if len(nodeIDs) == 0 {
		return nil
	}
	unrecorded := r.store.Unrecorded(string(r.kind))
	recorded := func(id string) bool { return slices.Contains(nodeIDs, id) }
	unrecorded.Nodes = slices.DeleteFunc(slices.Clone(unrecorded.Nodes), recorded)
	return r.store.PutHome(ctx, unrecorded)
}
