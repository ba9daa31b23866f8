package fabric

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
)

const mostManagers = 3

// trusted reports whether an operator has given a node power already, or asked for that.
func (f *Fabric) trusted(nodeID string) bool {
	return f.store.Settings(nodeID).Promoted || slices.ContainsFunc(f.store.Managers(), func(m store.Manager) bool { return m.ID == nodeID })
}

// ranked returns the healthy engines: the trusted ones, and then by how long they have belonged.
func (f *Fabric) ranked() []*engine.Engine { return f.rank(f.engines.Healthy()) }

func (f *Fabric) rank(engines []*engine.Engine) []*engine.Engine {
	places := make(map[*engine.Engine][2]int, len(engines))
	for _, e := range engines {
		place := [2]int{1, f.store.Seniority(e.ID)}
		if f.trusted(e.ID) {
			place[0] = 0
		}
		places[e] = place
	}
	slices.SortStableFunc(engines, func(a, b *engine.Engine) int {
		return cmp.Or(cmp.Compare(places[a][0], places[b][0]), cmp.Compare(places[a][1], places[b][1]))
	})
	return engines
}

// wantedManagers returns who should manage the swarm: an odd number of the best. A manager
// gives up its seat only to a node that is more trusted, or if it is lost and another can take it.
func (f *Fabric) wantedManagers(v *view) []*engine.Engine {
	var seated, standing, lost []*engine.Engine
	var awaited bool // a member that has only just gone
	for _, e := range f.rank(f.engines.All()) {
		switch status, member := e.Status(), v.nodes[v.record.Members[e.ID]]; {
		case f.seating.isBarred(e):
		case v.record.Managers[e.ID] && (status.State == engine.Healthy || time.Since(status.Since) < f.lostAfter):
			seated = append(seated, e)
		case v.record.Managers[e.ID]:
			lost = append(lost, e)
		case status.State == engine.Healthy && member.Status.State == swarm.NodeStateReady:
			standing = append(standing, e)
		case status.State != engine.Healthy && member.ID != "" && time.Since(status.Since) < f.lostAfter:
			awaited = true
		}
	}
	best := slices.Concat(seated, standing)
	trusted := slices.DeleteFunc(slices.Clone(best), func(e *engine.Engine) bool { return !f.trusted(e.ID) })
	others := slices.DeleteFunc(best, func(e *engine.Engine) bool { return f.trusted(e.ID) })
	if best = slices.Concat(trusted, others, lost); len(best) >= mostManagers {
		return best[:mostManagers]
	}
	if awaited && len(seated) > 1 { // a demotion would interrupt the survivors just as its containers move to them
		return seated
	}
	return best[:min(len(best), 1)]
}

// arrange makes one change to the swarm's roles or members, once the last has taken effect
// or is overdue.
func (f *Fabric) arrange(ctx context.Context, v *view) (changed bool, err error) {
	if owed, err := f.reseat(ctx, v); owed {
		return true, err
	}
	overdue := f.seating.overdue(v.nodes, f.roleDeadline)
	f.barFailedManagers(v, overdue)
	wanted := map[string]*engine.Engine{} // by the swarm's IDs
	for _, e := range f.wantedManagers(v) {
		wanted[v.record.Members[e.ID]] = e
	}
	nodeIDs := map[string]string{}
	for id, swarmID := range v.record.Members {
		nodeIDs[swarmID] = id
	}

	var promote, demote, demoteDown, remove *swarm.Node
	for _, swarmID := range slices.Sorted(maps.Keys(v.nodes)) {
		n := v.nodes[swarmID]
		_, belongs := f.store.Node(nodeIDs[swarmID])
		switch manages, sits := n.Spec.Role == swarm.NodeRoleManager, n.ManagerStatus != nil; {
		case manages && wanted[swarmID] == nil && !votes(n):
			demoteDown = &n
		case manages != sits && n.Status.State == swarm.NodeStateReady && !overdue[swarmID]:
			return true, nil
		case manages && wanted[swarmID] == nil && len(wanted) > 0:
			demote = &n
		case !manages && wanted[swarmID] != nil:
			promote = &n
		case !manages && !belongs && (nodeIDs[swarmID] != "" || n.Status.State == swarm.NodeStateDown):
			remove = &n
		}
	}
	// In this order, no step needs a larger quorum than can be had.
	switch {
	case demoteDown != nil:
		return true, setRole(ctx, v.control, *demoteDown, swarm.NodeRoleWorker)
	case promote != nil:
		f.announce(wanted[promote.ID])
		return true, setRole(ctx, v.control, *promote, swarm.NodeRoleManager)
	case demote != nil:
		return true, f.unseat(ctx, v, *demote)
	case remove != nil: // which frees its containers' addresses
		_, err := v.control.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/nodes/" + remove.ID, Query: url.Values{"force": {"1"}}})
		return true, err
	}
	if leader := f.leaderToRelieve(v); leader != nil {
		return true, f.unseat(ctx, v, *leader)
	}
	return false, nil
}

// unseat demotes a manager that votes. A leader passes the lead on at once, maybe before it
// answers, so from here on its loss must not be taken for an election. The price is that one
// goes unnoticed if the leader dies in the instant before.
func (f *Fabric) unseat(ctx context.Context, v *view, n swarm.Node) error {
	if n.ID == v.record.Members[v.record.Leader] {
		f.leadership.set(nil)
	}
	return setRole(ctx, v.control, n, swarm.NodeRoleWorker)
}

func setRole(ctx context.Context, control *engine.Engine, n swarm.Node, role swarm.NodeRole) error {
	n.Spec.Role = role
	if err := post(ctx, control, "/nodes/"+n.ID+"/update", url.Values{"version": {strconv.FormatUint(n.Version.Index, 10)}}, n.Spec); err != nil {
		return fmt.Errorf("make %s a %s: %w", n.Description.Hostname, role, err)
	}
	return nil
}

func (f *Fabric) announce(manager *engine.Engine) {
	if f.trusted(manager.ID) {
		f.log.Infof("Node %s is a manager of the overlay fabric", manager.Name())
	} else {
		f.log.Warnf("Node %s is a manager of the overlay fabric, and so has power over every engine: "+
			"to choose such nodes yourself, mark three with docker node promote", manager.Name())
	}
}
