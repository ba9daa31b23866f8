// Package lookup finds containers for clients, and refuses to answer where the view may be incomplete.
//
// The inventory has only the containers that this manager has seen. A node may be unseen: it belongs to the
// cluster, but this manager has never read it and has no saved view of it. Any container may be on such a
// node, so "not found" and "this name is free" would be guesses, and clients act on both.
package lookup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// shortIDLength is that of the IDs which docker prints. No name is mistaken for so long a prefix.
	shortIDLength = 12
	relistTimeout = 5 * time.Second
)

// Containers looks containers up. It is safe for concurrent use.
type Containers struct {
	Inventory *inventory.Inventory
	Engines   *view.Roster
	Store     *store.Store
	// EngineReplaced reports whether a task's node has another engine than the one that had its container.
	EngineReplaced func(store.Task, *view.Engine) bool
	// WhyNotMoved returns what keeps a task from being rescheduled, if this manager knows of anything.
	WhyNotMoved func(store.Task) string

	mu sync.Mutex
	// unread has the engines of which there is no view yet. It is usually empty, so lookups stay cheap.
	unread map[*view.Engine]bool

	relisting  sync.Mutex // guards the rest, and is held while the engines are listed
	relistedAt time.Time
	silent     []*view.Engine
}

// SetUnread says whether this manager lacks a view of an engine's containers.
func (c *Containers) SetUnread(e *view.Engine, unread bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unread == nil {
		c.unread = map[*view.Engine]bool{}
	}
	if c.unread[e] = true; !unread {
		delete(c.unread, e)
	}
}

func (c *Containers) unseen() []*view.Engine {
	c.mu.Lock()
	unread := slices.Collect(maps.Keys(c.unread))
	c.mu.Unlock()
	return slices.DeleteFunc(unread, func(e *view.Engine) bool {
		_, belongs := c.Store.Nodes.Get(e.ID)
		return !belongs
	})
}

// cannotTell refuses a question that one of the unseen nodes could answer. It returns nil if there are none.
func cannotTell(question string, unseen []*view.Engine) error {
	if len(unseen) == 0 {
		return nil
	}
	wayOut := "remove it with docker node rm"
	if !view.HasAgent(unseen[0].ID) {
		wayOut = "take it off the manager's list of engines"
	}
	return fault.Unavailable("cannot tell %s: this manager has never seen what is on node %s. "+
		"Bring that node back or, if it is gone for good, %s", question, view.Names(unseen), wayOut)
}

// Find returns the container that ref means, whatever the health of its node. A ref that may be the name
// of a container that is out of sight, such as "db", is never taken for the beginning of another's ID.
func (c *Containers) Find(ref string) (*view.Container, error) {
	name := strings.TrimPrefix(ref, "/")
	if task, away := c.AwayTask(name); away && len(c.Inventory.AllNamed(name)) == 0 {
		return nil, c.withWhyNotMoved(task, fault.Unavailable("container %s is on a node that is away", name))
	}
	found, err := c.Inventory.Find(ref)
	byShortPrefix := err == nil && len(ref) < shortIDLength && found.HasIDPrefix(ref) && found.Name != ref
	if errdefs.IsNotFound(err) || byShortPrefix {
		if err := cannotTell("whether there is a container "+ref, c.unseen()); err != nil {
			return nil, err
		}
	}
	return found, err
}

// Reachable is Find for a container that is to be called. It fails unless the container's node is healthy.
func (c *Containers) Reachable(ref string) (*view.Container, error) {
	container, err := c.Find(ref)
	if err != nil {
		return nil, err
	}
	if err := view.Reachable(container.Engine, "container "+container.Name); err != nil {
		if task, isTask := c.Store.Tasks.ByContainer(container.ID); isTask {
			err = c.withWhyNotMoved(task, err)
		}
		return nil, err
	}
	return container, nil
}

func (c *Containers) withWhyNotMoved(task store.Task, err error) error {
	why := cmp.Or(c.WhyNotMoved(task), task.PinReason, "it is about to be")
	return fmt.Errorf("%w; it has not been rescheduled: %s", err, why)
}

// AwayTask returns the task of a name if its container is out of reach, and so may be missing from the view.
func (c *Containers) AwayTask(name string) (task store.Task, away bool) {
	task, found := c.Store.Tasks.ByName(name)
	if !found {
		return task, false
	}
	e := c.Engines.ByID(task.NodeID)
	return task, e == nil || !e.Healthy() || c.EngineReplaced(task, e)
}

// CheckNameIsKnown refuses a name that seems to be free, if an unseen node could have it.
func (c *Containers) CheckNameIsKnown(name string) error {
	return cannotTell("whether the name "+name+" is in use", c.unseen())
}

// List lists containers as `docker ps` does. It refuses a list of all containers if an unseen node could add
// to it: Compose would take an empty answer to mean that its project is down, and a script that removes
// what is listed would report success.
func (c *Containers) List(query inventory.Query) ([]*view.Container, error) {
	found, err := c.Inventory.List(query)
	if ids := query.Filters.Get("id"); err != nil || !query.ListsAll() || len(ids) > 0 && len(ids) == len(found) {
		return found, err
	}
	selected, full := inventory.MatchPattern(query.Filters, "node"), query.Limit > 0 && len(found) == query.Limit
	unseen := slices.DeleteFunc(c.unseen(), func(e *view.Engine) bool {
		// Nothing is placed on an unseen node, so it has no container newer than its disappearance.
		return !selected(e.Name()) || full && e.Status().Since.Before(found[len(found)-1].Created)
	})
	if err := cannotTell("which containers there are", unseen); err != nil {
		return nil, fmt.Errorf("%w. Meanwhile, docker ps lists those that run, "+
			"and docker ps -a --filter node=NAME all of another node's", err)
	}
	return found, nil
}

// AskEngines is for a manager that reaches no primary, whose view may be behind. If the view has no container
// that ref means, it lists every engine. It fails if that finds none either, and an engine has not answered.
func (c *Containers) AskEngines(ctx context.Context, ref string) error {
	missing := func() bool {
		_, err := c.Find(ref)
		return errdefs.IsNotFound(err)
	}
	if !c.Store.Raft.NeedsPeers() || !missing() {
		return nil
	}
	if silent := c.relist(ctx); len(silent) > 0 && missing() {
		return fault.Unavailable("cannot tell whether there is a container %s: this manager reaches neither a primary "+
			"nor node %s. Ask another manager, or bring back the quorum", ref, view.Names(silent))
	}
	return nil
}

// relist brings the view up to date, and returns the engines that did not answer. Callers that arrive
// during one round share the next.
func (c *Containers) relist(ctx context.Context) (silent []*view.Engine) {
	asked := time.Now()
	c.relisting.Lock()
	defer c.relisting.Unlock()
	if !c.relistedAt.After(asked) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), relistTimeout)
		defer cancel()
		c.relistedAt = time.Now()
		c.silent = c.Engines.Ask(func(e *view.Engine) bool { return e.Mirror.Relist(ctx) == nil })
	}
	return c.silent
}
