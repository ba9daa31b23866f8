package homes

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// CheckAbsent is for a name that neither the view nor the store has a node for. It fails while a
// node has been away since a restore, as that node may have got one after the backup was taken.
func (r *Register) CheckAbsent(name string) error {
	away := r.away(r.store.Unrecorded(string(r.kind)).Nodes)
	if len(away) == 0 {
		return nil
	}
	return fault.Unavailable("%s %s may be on %s, which has been away since the manager was restored: "+
		"wait for that, remove it with docker node rm, or name the node, as in NODE/%[2]s", r.kind, name, roster.Names(away))
}

// newlyRead returns the nodes that the store has known too little of since a restore, and whose
// view can now make up for that.
func (r *Register) newlyRead() []string {
	return slices.DeleteFunc(slices.Clone(r.store.Unrecorded(string(r.kind)).Nodes), func(id string) bool { return !r.canDisprove(id) })
}

// markRecorded says that the store has caught up with the nodes.
func (r *Register) markRecorded(ctx context.Context, nodeIDs []string) error {
	if len(nodeIDs) == 0 {
		return nil
	}
	unrecorded := r.store.Unrecorded(string(r.kind))
	unrecorded.Nodes = slices.DeleteFunc(slices.Clone(unrecorded.Nodes), func(id string) bool { return slices.Contains(nodeIDs, id) })
	return r.store.PutHome(ctx, unrecorded)
}
