package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// These keep a manager that has gone silent from holding up the others' views, or a manager that starts.
	fetchTimeout, firstFetchTimeout = 10 * time.Second, 2 * time.Second
	// shortIDLength is that of the IDs which docker prints. No name is mistaken for so long a prefix.
	shortIDLength = 12
)

// sight is what a manager knows of the nodes that it cannot reach.
type sight struct {
	saved *saved.Folder
	// restored is set once the nodes that did not answer at the start get their saved views.
	restored atomic.Bool
	awake    pace.Wakefulness
	census   census

	mu sync.Mutex
	// blank has the engines of which there is no view yet, so that a create need not look at all.
	blank map[*engine.Engine]bool
}

func (s *sight) setBlank(e *engine.Engine, blank bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if blank {
		s.blank[e] = true
	} else {
		delete(s.blank, e)
	}
}

// restoreViews fills in the nodes that a starting manager could not read. The others' views are
// never decoded, so a large cluster starts no slower for having them.
func (c *Cluster) restoreViews(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	c.membersMu.Lock()
	c.sight.restored.Store(true)
	belonging := slices.Collect(maps.Keys(c.members))
	for _, known := range c.config.Store.Nodes() {
		belonging = append(belonging, known.ID)
	}
	c.sight.saved.KeepOnly(belonging)
	for _, m := range c.members {
		if m.engine.Status().State == engine.Pending && !m.newcomer.Load() {
			m.view.Restore()
		}
	}
	c.membersMu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, firstFetchTimeout)
	defer cancel()
	c.fetchViews(ctx)
}

// fetchViews asks the other managers about the nodes that this one cannot reach.
func (c *Cluster) fetchViews(ctx context.Context) {
	shared := c.config.Store
	if c.config.Managers == nil || !c.sight.restored.Load() || !shared.Accompanied() || shared.Format() < 2 {
		return
	}
	away := slices.DeleteFunc(c.engines.All(), func(e *engine.Engine) bool {
		return e.Healthy() || e.Loading() || e.Status().Err == nil // one that has not failed is about to be read
	})
	if len(away) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	others := slices.DeleteFunc(shared.Managers(), func(m store.Manager) bool { return m.ID == shared.ID() })
	_ = fanout.Each(others, roster.Concurrency, func(other store.Manager) error { // what fails is tried in the next round
		return saved.Fetch(ctx, c.config.Managers, other.ID, away)
	})
}

// ShareViews adds the answers to fetchViews to the handler that serves the other managers.
func (c *Cluster) ShareViews(next http.Handler) http.Handler {
	return saved.Share(c.engines.ByID, next)
}

// unseen returns the nodes that belong to the cluster, and of which this manager has no view.
// Any container may be on one of them.
func (c *Cluster) unseen() []*engine.Engine {
	c.sight.mu.Lock()
	blank := slices.Collect(maps.Keys(c.sight.blank))
	c.sight.mu.Unlock()
	return slices.DeleteFunc(blank, func(e *engine.Engine) bool {
		_, belongs := c.config.Store.Node(e.ID)
		return !belongs
	})
}

// cannotTell returns nil if there are no nodes, and otherwise refuses a question that they could answer.
func cannotTell(question string, nodes []*engine.Engine) error {
	if len(nodes) == 0 {
		return nil
	}
	wayOut := "remove it with docker node rm"
	if !hasAgent(nodes[0].ID) {
		wayOut = "take it off the manager's list of engines"
	}
	return fault.Unavailable("cannot tell %s: this manager has never seen what is on node %s. Bring that node back or, if it is gone for good, %s",
		question, roster.Names(nodes), wayOut)
}

// checkNameIsKnowable refuses a name that seems free, and that an unseen node may have.
func (c *Cluster) checkNameIsKnowable(name string) error {
	return cannotTell("whether the name "+name+" is in use", c.unseen())
}

// checkFound vets what the inventory has made of ref. While a node is unseen, ref may be
// the name of one of its containers, and must not pass for the beginning of another's ID.
func (c *Cluster) checkFound(ref string, found *engine.Container, err error) (*engine.Container, error) {
	if errdefs.IsNotFound(err) || err == nil && len(ref) < shortIDLength && found.HasIDPrefix(ref) && found.Name != ref {
		if err := cannotTell("whether there is a container "+ref, c.unseen()); err != nil {
			return nil, err
		}
	}
	return found, err
}

// checkListIsKnowable refuses a list of all containers that an unseen node may add to. Compose
// would take an empty answer to mean that its project is down, and a script that removes what
// is listed would report success.
func (c *Cluster) checkListIsKnowable(query inventory.Query, found []*engine.Container) error {
	ids := query.Filters.Get("id")
	if !query.ListsAll() || len(ids) > 0 && len(ids) == len(found) {
		return nil
	}
	unseen := c.unseen()
	if len(query.Filters.Get("node")) > 0 {
		selects := inventory.MatchPattern(query.Filters, "node")
		unseen = slices.DeleteFunc(unseen, func(e *engine.Engine) bool { return !selects(e.Name()) })
	}
	// Nothing is placed on an unseen node, so it cannot add to a full list of containers that were made since it went missing.
	if query.Limit > 0 && len(found) == query.Limit {
		unseen = slices.DeleteFunc(unseen, func(e *engine.Engine) bool { return e.Status().Since.Before(found[len(found)-1].Created) })
	}
	if err := cannotTell("which containers there are", unseen); err != nil {
		return fmt.Errorf("%w. Meanwhile, docker ps lists those that run, and docker ps -a --filter node=NAME all of another node's", err)
	}
	return nil
}

// nameHeldBy is the conflict over a name that a container has. If that is out of reach, the
// engine's advice to remove it cannot be followed, so the error says why.
func nameHeldBy(name string, holder *engine.Container) error {
	conflict := nameInUse(name, holder.ID)
	if away := roster.Reachable(holder.Engine, "It"); away != nil {
		return fmt.Errorf("%w %s", conflict, away.Error())
	}
	return conflict
}
