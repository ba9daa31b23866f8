package fabric

import (
	"context"
	"maps"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// A round lists all nodes of the swarm, so rounds are rare while there is nothing to do.
	busyInterval = 300 * time.Millisecond
	idleInterval = 5 * time.Second
)

// swarmState is the swarm as one of its managers describes it in one round.
type swarmState struct {
	control *view.Engine
	token   string                // the join token for workers
	nodes   map[string]swarm.Node // by the swarm's IDs
	record  store.Fabric
}

// Keep founds the fabric and maintains it until ctx ends. Only the primary calls it.
func (f *Fabric) Keep(ctx context.Context) {
	if f == nil {
		return
	}
	f.keeping.Lock()
	defer f.keeping.Unlock()
	defer f.joiner.goroutines.Wait()
	for ctx.Err() == nil {
		changed, err := f.round(ctx)
		if ctx.Err() != nil {
			return
		}
		f.members.problems.setOverall(err)
		for began := time.Now(); pace.Pause(ctx, busyInterval); {
			if changed || err == nil && f.isForming() || time.Since(began) > idleInterval {
				break
			}
		}
	}
}

// round takes the next step towards a complete fabric, and reports whether there was one to take.
func (f *Fabric) round(ctx context.Context) (changed bool, err error) {
	record := f.members.store.Fabric.Get()
	if record.ID == "" {
		return f.founder.begin(ctx, record.Mark)
	}
	control, described := f.findControl(ctx, record)
	if control == nil && f.Electing() {
		return true, nil
	}
	if control == nil {
		return f.founder.rescue(ctx, record)
	}
	v := &swarmState{control: control, token: described.JoinTokens.Worker}
	if v.nodes, err = listNodes(ctx, control); err != nil {
		return false, err
	}
	f.members.rereadAbsent(ctx, record, v.nodes)
	v.record = f.members.updated(record, v.nodes, f.members.departed(ctx, record))
	v.record.Leader = f.members.leaderIn(v)
	f.election.setLeader(f.members.engines.ByID(v.record.Leader))
	if !maps.Equal(v.record.Members, record.Members) || !maps.Equal(v.record.Managers, record.Managers) ||
		v.record.Leader != record.Leader {
		if err := f.members.store.Fabric.Put(ctx, v.record); err != nil {
			return false, err
		}
	}
	joining := f.joiner.joinAll(ctx, v)
	if record.Borrowed {
		return joining, nil
	}
	changed, err = f.roles.arrange(ctx, v)
	return changed || joining, err
}
