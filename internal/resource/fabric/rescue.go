package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

// rescue deals with a swarm of which no manager answers. Only a manager's removal by an operator,
// or its own word that it has left, shows that it will not come back: to start afresh without
// that could leave two swarms.
func (f *Fabric) rescue(ctx context.Context, record store.Fabric) (changed bool, err error) {
	knownHeirs := f.heirs(record)
	rereadInfo(ctx, slices.DeleteFunc(f.engines.Healthy(), func(e *engine.Engine) bool { return record.Members[e.ID] == "" }))
	heirs := f.heirs(record)
	if !slices.Equal(heirs, knownHeirs) {
		return true, nil // they have yet to be asked
	}

	managers, departed := slices.AppendSeq(heirs, maps.Keys(record.Managers)), f.departed(ctx, record)
	remaining := slices.DeleteFunc(slices.Clone(managers), func(id string) bool {
		_, belongs := f.store.Node(id)
		return !belongs || departed[id]
	})
	survivors := slices.DeleteFunc(f.ranked(), func(e *engine.Engine) bool { return !slices.Contains(remaining, e.ID) })
	switch {
	case len(remaining) == 0:
		return true, f.abandon(ctx, record)
	case record.Borrowed:
		return false, errors.New("the swarm that the engines had formed has no quorum, or no manager among the cluster's nodes")
	case 2*len(remaining) > len(managers) || len(survivors) == 0:
		return false, errors.New("most of its managers are down: bring them back, or remove them with docker node rm")
	}
	err = f.rebuild(ctx, survivors[0], record.Members[survivors[0].ID])
	return err == nil, err
}

// EndsWith reports whether a node is the swarm's last manager, without which it is abandoned.
func (f *Fabric) EndsWith(nodeID string) bool {
	managers := f.store.Fabric().Managers
	for id := range managers {
		if _, belongs := f.store.Node(id); belongs && id != nodeID {
			return false
		}
	}
	return managers[nodeID]
}

// rebuild makes e the only manager of the swarm in which it has that ID, and of no other.
func (f *Fabric) rebuild(ctx context.Context, e *engine.Engine, swarmID string) error {
	if err := e.RefreshInfo(ctx); err != nil {
		return fmt.Errorf("rebuild it from node %s: %w", e.Name(), err)
	}
	if state := e.Status().Swarm; state.NodeID != swarmID {
		return fmt.Errorf("it cannot be rebuilt from node %s, whose engine does not show that it is in it (its swarm is %s)", e.Name(), state.LocalNodeState)
	}
	f.log.Warnf("Rebuilding the overlay fabric from node %s, as its other managers were removed or have left", e.Name())
	return post(ctx, e, "/swarm/init", nil, swarm.InitRequest{ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(), ForceNewCluster: true})
}

// abandon gives up a swarm that has no manager left, and its networks with it.
func (f *Fabric) abandon(ctx context.Context, record store.Fabric) error {
	f.log.Warn("Starting a new overlay fabric, as every manager of the last was removed or has left: overlay networks must be made again")
	for _, e := range f.ranked() {
		if !record.Borrowed && f.Carries(e) {
			if err := leave(ctx, e, record.Members[e.ID]); err != nil {
				return err
			}
		}
	}
	return f.store.PutFabric(ctx, store.Fabric{Mark: record.Mark})
}
