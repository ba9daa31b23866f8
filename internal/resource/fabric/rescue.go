package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// rescue handles a swarm in which no manager answers. It counts a manager as gone for good only if an operator has
// removed the node, or the engine itself says that it has left. Starting again on less evidence could leave two
// swarms.
func (f *founder) rescue(ctx context.Context, record store.Fabric) (changed bool, err error) {
	known := f.members.newManagers(record)
	isOutside := func(e *view.Engine) bool { return record.Members[e.ID] == "" }
	rereadInfo(ctx, slices.DeleteFunc(f.members.engines.Healthy(), isOutside))
	promoted := f.members.newManagers(record)
	if !slices.Equal(promoted, known) {
		return true, nil // The next round asks them.
	}

	managers, departed := slices.AppendSeq(promoted, maps.Keys(record.Managers)), f.members.departed(ctx, record)
	remaining := slices.DeleteFunc(slices.Clone(managers), func(id string) bool {
		_, belongs := f.members.store.Nodes.Get(id)
		return !belongs || departed[id]
	})
	isGone := func(e *view.Engine) bool { return !slices.Contains(remaining, e.ID) }
	survivors := slices.DeleteFunc(f.members.ranked(), isGone)
	switch {
	case len(remaining) == 0:
		return true, f.abandon(ctx, record)
	case record.Borrowed:
		return false, errors.New("the swarm that the engines had formed has no quorum, " +
			"or no manager among the cluster's nodes")
	case 2*len(remaining) > len(managers) || len(survivors) == 0:
		return false, errors.New("most of its managers are down: bring them back, or remove them with docker node rm")
	}
	err = f.rebuild(ctx, survivors[0], record.Members[survivors[0].ID])
	return err == nil, err
}

// rebuild makes e the only manager of its swarm, but only if it still has that node ID there.
func (f *founder) rebuild(ctx context.Context, e *view.Engine, swarmID string) error {
	if err := e.RefreshInfo(ctx); err != nil {
		return fmt.Errorf("rebuild it from node %s: %w", e.Name(), err)
	}
	if state := e.Status().Swarm; state.NodeID != swarmID {
		return fmt.Errorf("it cannot be rebuilt from node %s, whose engine does not show that it is in it (its swarm is %s)",
			e.Name(), state.LocalNodeState)
	}
	f.members.log.Warnf("Rebuilding the overlay fabric from node %s, as its other managers were removed or have left",
		e.Name())
	return post(ctx, e, "/swarm/init", nil, swarm.InitRequest{
		ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(), ForceNewCluster: true,
	})
}

// abandon gives up a swarm that has no manager left. Its networks are lost.
func (f *founder) abandon(ctx context.Context, record store.Fabric) error {
	f.members.log.Warn("Starting a new overlay fabric, as every manager of the last was removed or has left: " +
		"overlay networks must be made again")
	for _, e := range f.members.ranked() {
		if !record.Borrowed && f.members.has(e) {
			if err := leave(ctx, e, record.Members[e.ID]); err != nil {
				return err
			}
		}
	}
	return f.members.store.Fabric.Put(ctx, store.Fabric{Mark: record.Mark})
}
