package fabric

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// A round lists the swarm's nodes, so a fabric that is as it should be is looked at seldom.
	busyInterval = 300 * time.Millisecond
	calmInterval = 5 * time.Second
)

// view is the swarm as one of its managers shows it.
type view struct {
	control *engine.Engine
	token   string                // for workers
	nodes   map[string]swarm.Node // by the swarm's IDs
	record  store.Fabric
}

// Keep founds the fabric and keeps it well, until ctx ends. It is for the primary.
func (f *Fabric) Keep(ctx context.Context) {
	if f == nil {
		return
	}
	defer f.goroutines.Wait()
	for {
		changed, err := f.round(ctx)
		if ctx.Err() != nil {
			return
		}
		trouble := ""
		if err != nil {
			trouble = err.Error()
		}
		f.complain(trouble)
		for began := time.Now(); ; {
			select {
			case <-time.After(busyInterval):
			case <-ctx.Done():
				return
			}
			if changed || err == nil && f.isForming() || time.Since(began) > calmInterval {
				break
			}
		}
	}
}

// round takes the next step, and reports whether there was one.
func (f *Fabric) round(ctx context.Context) (changed bool, err error) {
	record := f.store.Fabric()
	if record.ID == "" {
		return f.begin(ctx, record.Mark)
	}
	control, described := f.findControl(ctx, record)
	if control == nil && f.Electing() {
		return true, nil
	}
	if control == nil {
		return f.rescue(ctx, record)
	}
	v := &view{control: control, token: described.JoinTokens.Worker}
	if v.nodes, err = listNodes(ctx, control); err != nil {
		return false, err
	}
	f.rereadAbsent(ctx, record, v.nodes)
	v.record = f.survey(record, v.nodes, f.departed(ctx, record))
	v.record.Leader = f.leaderIn(v)
	f.leadership.set(f.engines.ByID(v.record.Leader))
	if !maps.Equal(v.record.Members, record.Members) || !maps.Equal(v.record.Managers, record.Managers) || v.record.Leader != record.Leader {
		if err := f.store.PutFabric(ctx, v.record); err != nil {
			return false, err
		}
	}
	joining := f.enlist(ctx, v)
	if record.Borrowed {
		return joining, nil
	}
	changed, err = f.arrange(ctx, v)
	return changed || joining, err
}

// leaderIn returns the swarm's leader, if it is a node that is well: one that is not, and leads
// all the same, has only lost its agent.
func (f *Fabric) leaderIn(v *view) (nodeID string) {
	for id := range v.record.Managers {
		if e, status := f.engines.ByID(id), v.nodes[v.record.Members[id]].ManagerStatus; e != nil && e.Healthy() && status != nil && status.Leader {
			return id
		}
	}
	return ""
}

func listNodes(ctx context.Context, control *engine.Engine) (map[string]swarm.Node, error) {
	listed, err := ask[[]swarm.Node](ctx, control, "/nodes")
	nodes := make(map[string]swarm.Node, len(listed))
	for _, n := range listed {
		nodes[n.ID] = n
	}
	return nodes, err
}

// rereadAbsent asks the healthy engines that the swarm misses whether they are still in it.
func (f *Fabric) rereadAbsent(ctx context.Context, record store.Fabric, nodes map[string]swarm.Node) {
	rereadInfo(ctx, slices.DeleteFunc(f.engines.Healthy(), func(e *engine.Engine) bool {
		n := nodes[record.Members[e.ID]]
		return n.Status.State != swarm.NodeStateDown && (n.Spec.Role != swarm.NodeRoleManager || votes(n))
	}))
}

// survey returns the record with the members that the swarm has now. A node is believed
// about its ID there only if no other node has that one.
func (f *Fabric) survey(record store.Fabric, nodes map[string]swarm.Node, departed map[string]bool) store.Fabric {
	members, taken := map[string]string{}, map[string]bool{}
	for id, swarmID := range record.Members {
		if _, listed := nodes[swarmID]; listed && !departed[id] {
			members[id], taken[swarmID] = swarmID, true
		}
	}
	for _, e := range f.ranked() {
		swarmID := e.Status().Swarm.NodeID
		if _, listed := nodes[swarmID]; listed && !taken[swarmID] && members[e.ID] == "" {
			members[e.ID], taken[swarmID] = swarmID, true
		}
	}
	record.Members, record.Managers = members, map[string]bool{}
	for id, swarmID := range members {
		if nodes[swarmID].Spec.Role == swarm.NodeRoleManager {
			record.Managers[id] = true
		}
	}
	return record
}

// leave takes e out of the swarm in which it has that ID. What is known of e may be a minute
// old, and somebody may have put it into a swarm of their own since.
func leave(ctx context.Context, e *engine.Engine, swarmID string) error {
	if err := e.RefreshInfo(ctx); err != nil || swarmID == "" || e.Status().Swarm.NodeID != swarmID {
		return err
	}
	return post(ctx, e, "/swarm/leave", url.Values{"force": {"1"}}, struct{}{})
}

// post makes a call that changes a swarm, and then reads what it has made of e.
func post[Body any](ctx context.Context, e *engine.Engine, path string, query url.Values, body Body) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := e.Fetch(limited, engine.Call{Method: http.MethodPost, Path: path, Query: query}.WithJSON(rawjson.Encode(body)))
	return errors.Join(err, e.RefreshInfo(ctx))
}
