package fabric

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
)

const (
	listenAddr = "0.0.0.0:2377"
	subnetBits = 24
	// markLabel has the cluster's mark on a swarm that it founded, in case it stops before it has recorded that.
	markLabel = "shoal.fabric"
)

// begin finds the swarm that the engines have formed, or else founds one.
func (f *Fabric) begin(ctx context.Context, mark string) (changed bool, err error) {
	engines := f.ranked()
	if len(engines) == 0 {
		return true, nil // look again soon: that costs nothing
	}
	if mark == "" {
		mark = rand.Text()
		if err := f.store.PutFabric(ctx, store.Fabric{Mark: mark}); err != nil {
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
		f.log.Info("Using the swarm that the engines have formed for overlay networks, and changing no role in it")
	}
	f.mu.Lock()
	clear(f.unanswered)
	f.mu.Unlock()
	return true, f.store.PutFabric(ctx, record)
}

// findSwarm accepts a swarm that this cluster founded, or that has the most trusted node, or most
// nodes. It fails while one that it might accept does not answer.
func (f *Fabric) findSwarm(ctx context.Context, engines []*engine.Engine, mark string) (store.Fabric, error) {
	var doubt error
	for _, e := range f.rank(f.engines.All()) {
		if !e.Status().Swarm.ControlAvailable {
			continue
		}
		described, nodes, err := readSwarm(ctx, e)
		if err != nil {
			if isVouchedFor(e, engines) || f.bearsWith(e) {
				doubt = fmt.Errorf("node %s manages a swarm that may be the one to use, and gives no account of it "+
					"(mend that swarm, or run `docker swarm leave` on its engines): %w", e.Name(), err)
			}
			continue
		}
		record := recordOf(described, e, mark)
		if !record.Borrowed || prevails(engines, func(e *engine.Engine) bool { return nodes[e.Status().Swarm.NodeID].ID != "" }) {
			return record, nil
		}
	}
	return store.Fabric{}, doubt
}

func readSwarm(ctx context.Context, manager *engine.Engine) (swarm.Swarm, map[string]swarm.Node, error) {
	if err := roster.Reachable(manager, "it"); err != nil {
		return swarm.Swarm{}, nil, err
	}
	described, err := ask[swarm.Swarm](ctx, manager, "/swarm")
	if err != nil {
		rereadInfo(ctx, []*engine.Engine{manager}) // it may manage no longer
		return described, nil, err
	}
	nodes, err := listNodes(ctx, manager)
	return described, nodes, err
}

// found makes a swarm on the first engine that can have one.
func (f *Fabric) found(ctx context.Context, engines []*engine.Engine, mark string) (store.Fabric, error) {
	var hosts []netip.Addr
	for _, e := range f.engines.All() {
		hosts = append(hosts, e.Status().IP)
	}
	for _, e := range engines {
		if !isInNoSwarm(e) {
			f.excuse(e, "its engine is in a swarm that has no manager among the cluster's nodes, or few of those nodes")
			continue
		}
		err := post(ctx, e, "/swarm/init", nil, swarm.InitRequest{
			ListenAddr: listenAddr, AdvertiseAddr: e.Status().IP.String(),
			DefaultAddrPool: []string{freePool(hosts).String()}, SubnetSize: subnetBits,
			Spec: swarm.Spec{Annotations: swarm.Annotations{Labels: map[string]string{markLabel: mark}}},
		})
		if err == nil {
			f.announce(e)
			described, err := ask[swarm.Swarm](ctx, e, "/swarm")
			return recordOf(described, e, mark), err
		}
		if !isInNoSwarm(e) || !engine.Refused(err) && f.bearsWith(e) {
			return store.Fabric{}, fmt.Errorf("node %s may have founded it: %w", e.Name(), err)
		}
		f.excuse(e, err.Error())
	}
	return store.Fabric{}, errors.New("no engine can found it: docker info says why")
}

// bearsWith reports whether an engine that has failed to answer may still hold up the founding.
func (f *Fabric) bearsWith(e *engine.Engine) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unanswered[e.ID].IsZero() {
		f.unanswered[e.ID] = time.Now()
	}
	return time.Since(f.unanswered[e.ID]) < f.lostAfter
}

func recordOf(described swarm.Swarm, manager *engine.Engine, mark string) store.Fabric {
	return store.Fabric{
		ID: described.ID, Mark: mark, Borrowed: described.Spec.Labels[markLabel] != mark,
		Members: map[string]string{manager.ID: manager.Status().Swarm.NodeID}, Managers: map[string]bool{manager.ID: true},
	}
}

// freePool returns the addresses for overlay networks. Docker's default starts at 10.0.0.0,
// where the hosts themselves often are, and containers could then not reach those.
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
