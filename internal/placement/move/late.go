package move

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// This file has the copies that are made after their move has been cleared up: by an engine that was stuck, or for a
// primary that was suspended. Such a copy is empty, and would pass for the original. So a move that is given up leaves
// records, which hide its copies and have them removed.

// abandonedFor is how long those records stay while the target is healthy. It is far longer than any create may take.
const abandonedFor = time.Hour

func (c clearing) abandon(ctx context.Context, rows []store.Home) error {
	var change store.HomesChange
	for _, row := range rows {
		change.Homes = append(change.Homes, store.Home{
			Kind: store.AbandonedKind, Name: store.AbandonedName(row.Move.ID, row.Name),
			Nodes: []string{row.Move.To}, Created: time.Now().UTC(),
		})
	}
	return c.Store.Homes.Change(ctx, change)
}

// abandonedMove is a move that was given up.
type abandonedMove struct {
	clearing
	id, targetID string
	since        time.Time
	names        []string // of its volumes, and the engine's IDs of its containers
}

// abandoned returns the moves that were given up, by their IDs.
func (m *Mover) abandoned(term context.Context) map[string]*abandonedMove {
	moves := map[string]*abandonedMove{}
	for _, row := range m.Store.Homes.All(store.AbandonedKind) {
		id, name, _ := strings.Cut(row.Name, "/")
		if moves[id] == nil {
			c := clearing{Mover: m, term: term, target: m.Engines.ByID(row.Nodes[0])}
			moves[id] = &abandonedMove{clearing: c, id: id, targetID: row.Nodes[0], since: row.Created}
		}
		moves[id].names = append(moves[id].names, name)
	}
	return moves
}

// sweep removes the late copies that the view shows, and the records once they have done their time.
func (a *abandonedMove) sweep(ctx context.Context) error {
	if _, belongs := a.Store.Nodes.Get(a.targetID); !belongs {
		return a.forget(ctx, a.names...)
	}
	if !isHealthy(a.target) {
		return errAway
	}
	for _, sweepOne := range []func(context.Context, string) error{a.sweepContainer, a.sweepVolume} {
		for _, name := range a.names {
			if err := sweepOne(ctx, name); err != nil {
				return err
			}
		}
	}
	if min(time.Since(a.since), time.Since(a.target.Status().Since)) > abandonedFor {
		return a.forget(ctx, a.names...)
	}
	return nil
}

func (a *abandonedMove) sweepContainer(ctx context.Context, originalID string) error {
	switch made := copyOn(a.target, a.id, originalID); {
	case made == nil || made.Superseded():
		return nil
	case made.HasStarted():
		return a.supersede(ctx, made, "it may have been used")
	default:
		return a.removeContainer(ctx, made)
	}
}

func (a *abandonedMove) sweepVolume(ctx context.Context, name string) error {
	if !a.suspects(name) {
		return nil
	}
	unlock, err := a.Volumes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	// Another move or a client may have taken the name on this node since the view was read.
	if err := a.target.Mirror.RefreshResources(ctx, engine.Volume); err != nil || !a.suspects(name) {
		return err
	}
	switch wanted, err := a.isWanted(ctx, name); {
	case err != nil:
		return err
	case wanted:
		return a.forget(ctx, name)
	}
	return a.Volumes.Change(ctx, a.target, name, "removed", func() error { return a.deleteVolume(ctx, a.target, name) })
}

// suspects reports whether the target's volume of a name is a late copy, or looks like one that the engine has made by
// itself for the late copy of a container.
func (a *abandonedMove) suspects(name string) bool {
	v, home := volumeOn(a.target, name), a.Volumes.Home(name)
	return v != nil && (v.Labels[label.Move] == a.id ||
		len(v.Labels) == 0 && !home.Fixed && home.Move == nil && len(a.Volumes.Copies(name)) > 1)
}

// isWanted reports whether the target's volume of a name may be somebody's after all.
func (a *abandonedMove) isWanted(ctx context.Context, name string) (bool, error) {
	if slices.ContainsFunc(a.Containers.UsingVolume(name), func(c *view.Container) bool { return c.Engine == a.target }) {
		return true, nil
	}
	if v := volumeOn(a.target, name); v != nil && v.Labels[label.Move] == a.id { // It may have an image's files.
		return false, nil
	}
	weight, err := a.Agents.Weigh(ctx, agentOf(a.target), agent.Cargo{Volume: name}, 1)
	return weight.Bytes > 0, err
}

func (a *abandonedMove) forget(ctx context.Context, names ...string) error {
	var change store.HomesChange
	for _, name := range names {
		change.Homes = append(change.Homes, store.Home{Kind: store.AbandonedKind, Name: store.AbandonedName(a.id, name)})
	}
	return a.Store.Homes.Change(ctx, change)
}

// volumeOn returns an engine's volume, hidden or not.
func volumeOn(e *view.Engine, name string) *view.Resource {
	for _, v := range e.Mirror.Resources(engine.Volume) {
		if v.Name == name {
			return v
		}
	}
	return nil
}
