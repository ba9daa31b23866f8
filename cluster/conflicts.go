package cluster

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// nameConflicts finds the containers that turn up with a name which a manager has given to another, and renames
// them. Such a container was made while its node was out of sight, or by a create whose client was never told of
// it. Any other conflict was caused by somebody who went to an engine directly, and is left alone.
type nameConflicts struct {
	containers *inventory.Inventory
	log        logrus.FieldLogger

	mu     sync.Mutex
	losers map[string]*view.Engine // the containers that are to be renamed, by ID
}

func madeByManager(c *view.Container) bool { return c.Labels[label.SwarmID] != "" }

// noteNew looks at a container that is not in the inventory yet. Returning is set if its node is being read
// after an absence, and starting if this manager is reading all nodes for the first time.
func (n *nameConflicts) noteNew(arrived *view.Container, returning, starting bool) {
	for _, holder := range n.containers.AllNamed(arrived.Name) {
		older := arrived
		if arrived.Created.After(holder.Created) {
			older = holder
		}
		lateCreate := arrived.Engine.Healthy() && madeByManager(arrived) && arrived.State.StartedAt.IsZero()
		switch {
		case holder.PublicID() == arrived.PublicID() || !madeByManager(holder):
		case holder.Labels[label.SwarmID] == arrived.Labels[label.SwarmID]: // The rescheduler deals with a task's copies.
		case starting: // The order of arrival says nothing yet.
			if madeByManager(arrived) {
				n.add(older)
			}
		case returning && older == arrived || lateCreate:
			n.add(arrived)
		}
	}
}

// noteRenamed looks at a container that a returning node has under a new name. The rename may have reached the
// engine just as the node was cut off, so that no manager saw it.
func (n *nameConflicts) noteRenamed(renamed *view.Container) {
	for _, holder := range n.containers.AllNamed(renamed.Name) {
		sameTask := holder.Labels[label.SwarmID] == renamed.Labels[label.SwarmID]
		if holder.Engine != renamed.Engine && madeByManager(holder) && !sameTask {
			n.add(renamed)
		}
	}
}

func (n *nameConflicts) add(loser *view.Container) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.losers[loser.ID] = loser.Engine
}

// rivals returns the other containers of c's name.
func (n *nameConflicts) rivals(c *view.Container) []*view.Container {
	return slices.DeleteFunc(n.containers.AllNamed(c.Name), func(other *view.Container) bool { return other.ID == c.ID })
}

// current forgets the conflicts that have ended, and returns the losers of the rest.
func (n *nameConflicts) current() (losers []*view.Container) {
	n.mu.Lock()
	noted := maps.Clone(n.losers)
	n.mu.Unlock() // Engines call add with their own lock held, which Container takes.
	for id, e := range noted {
		if loser := e.Mirror.Container(id); loser != nil && len(n.rivals(loser)) > 0 {
			losers = append(losers, loser)
			continue
		}
		n.mu.Lock()
		delete(n.losers, id)
		n.mu.Unlock()
	}
	return losers
}

// resolve renames the losers, and leaves them running. What fails is tried again in the next round.
func (n *nameConflicts) resolve(ctx context.Context) {
	onHealthyNode := func(c *view.Container) bool { return c.Engine.Healthy() }
	for _, loser := range n.current() {
		// The view of a node that is down may be too old to show who has the name.
		if !onHealthyNode(loser) || !slices.ContainsFunc(n.rivals(loser), onHealthyNode) {
			continue
		}
		e, name := loser.Engine, loser.Name+"-displaced-"+loser.ID[:12]
		path := "/containers/" + loser.ID + "/rename"
		call := engine.Call{Method: http.MethodPost, Path: path, Query: url.Values{"name": {name}}}
		if _, err := e.Fetch(ctx, call); err == nil {
			n.log.Warnf("Container %s on node %s is renamed to %s, as its name was given to another meanwhile",
				loser.Name, e.Name(), name)
			_ = e.Mirror.Refresh(ctx, loser.ID) // If this fails, the engine's event updates the view.
		}
	}
}
