package fabric

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	listenAddr = "0.0.0.0:2377"
	subnetBits = 24
	// markLabel puts the cluster's mark on a swarm that it founds. The cluster then recognizes the swarm even if the
	// primary stopped before it recorded the swarm's ID.
	markLabel = "shoal.fabric"
)

// founder provides the swarm. It adopts or founds the first one, and rebuilds or abandons one that has lost its
// managers.
type founder struct {
	members members
	// answerTimeout is how long an engine that does not answer may delay the founding.
	answerTimeout time.Duration
	// silentSince maps a node's ID to the time when its engine first failed to answer.
	silentSince sync.Map
}

// begin finds the swarm that the engines have formed, or else founds one.
func (f *founder) begin(ctx context.Context, mark string) (changed bool, err error) {
	engines := f.members.ranked()
	if len(engines) == 0 {
		return true, nil // Try again soon, which costs nothing.
	}
	if mark == "" {
		mark = rand.Text()
		if err := f.members.store.Fabric.Put(ctx, store.Fabric{Mark: mark}); err != nil {
			return false, err
		}
	}
	record, err := f.findSwarm(ctx, engines, mark)
	if err == nil && record.ID == "" {
		record, err = f.found(ctx, engines, mark)
	}
	if err != nil {
		return false, err
	}
	if record.Borrowed {
		f.members.log.Info("Using the swarm that the engines have formed for overlay networks, and changing no role in it")
	}
	f.silentSince.Clear()
	return true, f.members.store.Fabric.Put(ctx, record)
}

// findSwarm looks for a swarm that this cluster founded, or that includes the most trusted node or a majority of
// nodes. It fails while a swarm that might qualify does not answer.
func (f *founder) findSwarm(ctx context.Context, engines []*view.Engine, mark string) (store.Fabric, error) {
	var unanswered error
	for _, e := range f.members.rank(f.members.engines.All()) {
		if !e.Status().Swarm.ControlAvailable {
			continue
		}
		described, nodes, err := readSwarm(ctx, e)
		if err != nil {
			if isConfirmedManager(e, engines) || f.stillWaitsFor(e) {
				unanswered = fmt.Errorf("node %s manages a swarm that may be the one to use, and gives no account of it "+
					"(mend that swarm, or run `docker swarm leave` on its engines): %w", e.Name(), err)
			}
			continue
		}
		record := recordOf(described, e, mark)
		isInIt := func(e *view.Engine) bool { return nodes[e.Status().Swarm.NodeID].ID != "" }
		if !record.Borrowed || prevails(engines, isInIt) {
			return record, nil
		}
	}
	return store.Fabric{}, unanswered
}

func readSwarm(ctx context.Context, manager *view.Engine) (swarm.Swarm, map[string]swarm.Node, error) {
	if err := view.Reachable(manager, "it"); err != nil {
		return swarm.Swarm{}, nil, err
	}
	described, err := ask[swarm.Swarm](ctx, manager, "/swarm")
	if err != nil {
		rereadInfo(ctx, []*view.Engine{manager}) // It may no longer be a manager.
		return described, nil, err
	}
	nodes, err := listNodes(ctx, manager)
	return described, nodes, err
}

// found creates a swarm on the first engine that accepts one.
func (f *founder) found(ctx context.Context, engines []*view.Engine, mark string) (store.Fabric, error) {
	var hosts []netip.Addr
	for _, e := range f.members.engines.All() {
		hosts = append(hosts, e.Status().IP)
	}
	for _, e := range engines {
		if !isInNoSwarm(e) {
			f.members.problems.setNode(e, "its engine is in a swarm that has no manager among the cluster's nodes, "+
				"or few of those nodes")
			continue
		}
		err := post(ctx, e, "/swarm/init", nil, swarm.InitRequest{
			ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(),
			DefaultAddrPool: []string{freePool(hosts).String()}, SubnetSize: subnetBits,
			Spec: swarm.Spec{Annotations: swarm.Annotations{Labels: map[string]string{markLabel: mark}}},
		})
		if err == nil {
			f.members.announce(e)
			described, err := ask[swarm.Swarm](ctx, e, "/swarm")
			return recordOf(described, e, mark), err
		}
		if !isInNoSwarm(e) || !engine.Refused(err) && f.stillWaitsFor(e) {
			return store.Fabric{}, fmt.Errorf("node %s may have founded it: %w", e.Name(), err)
		}
		f.members.problems.setNode(e, err.Error())
	}
	return store.Fabric{}, errors.New("no engine can found it: docker info says why")
}

// stillWaitsFor reports whether an engine that has failed to answer may still delay the founding.
func (f *founder) stillWaitsFor(e *view.Engine) bool {
	since, _ := f.silentSince.LoadOrStore(e.ID, time.Now())
	return time.Since(since.(time.Time)) < f.answerTimeout
}

func recordOf(described swarm.Swarm, manager *view.Engine, mark string) store.Fabric {
	return store.Fabric{
		ID: described.ID, Mark: mark, Borrowed: described.Spec.Labels[markLabel] != mark,
		Members:  map[string]string{manager.ID: manager.Status().Swarm.NodeID},
		Managers: map[string]bool{manager.ID: true},
	}
}

// freePool returns an address pool for overlay networks that contains none of the hosts. Docker's default pool
// starts at 10.0.0.0, where hosts often are, and containers could then not reach them.
func freePool(hosts []netip.Addr) netip.Prefix {
	const bits, step = 13, 8 // room for 2,048 networks
	var pool netip.Prefix
	for second := 208; second >= 0; second -= step {
		pool = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(second), 0, 0}), bits)
		if !slices.ContainsFunc(hosts, pool.Contains) {
			break
		}
	}
	return pool
}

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
