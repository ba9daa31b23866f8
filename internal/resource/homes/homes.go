// Package homes tracks which nodes have a volume or a network of a given name.
//
// For a healthy node, its engine is the source of truth. For a node that is away, the store remembers what it has.
// That keeps the cluster from creating a second, empty volume or network of the same name in the meantime.
package homes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Register tracks one kind of resource, volumes or networks. It is safe for concurrent use.
type Register struct {
	Echoes

	kind    engine.Kind
	engines *view.Roster
	store   *store.Store
	log     logrus.FieldLogger
	turns   pace.Turns

	mu      sync.RWMutex
	byName  locality.Tally[string, *view.Resource]
	byLabel locality.Tally[labelPair, *view.Engine] // only local resources that hold containers
	// stale has the names whose record in the store may be out of date.
	stale map[string]bool
	// review has the IDs of the nodes whose records may all be out of date.
	review map[string]bool
	// unconfirmed has, by name, the calls whose effect the view may not show.
	unconfirmed map[string]map[*view.Engine]unconfirmedCall
}

// NewRegister returns the register of the engines' resources of a kind.
func NewRegister(kind engine.Kind, engines *view.Roster, store *store.Store, log logrus.FieldLogger) *Register {
	return &Register{
		kind: kind, engines: engines, store: store, log: log,
		stale:       map[string]bool{},
		review:      map[string]bool{},
		unconfirmed: map[string]map[*view.Engine]unconfirmedCall{},
	}
}

// Replace updates the register when an engine's resources have been read again.
func (r *Register) Replace(was, is []*view.Resource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := make(map[*view.Resource]bool, len(is))
	for _, resource := range is {
		kept[resource] = true
		if r.byName[resource.Name][resource] == 0 {
			r.count(resource, +1)
		}
	}
	for _, resource := range was {
		if !kept[resource] {
			r.count(resource, -1)
		}
	}
}

// count adds a resource if change is +1, and removes it if change is -1. The caller holds r.mu.
func (r *Register) count(resource *view.Resource, change int) {
	r.stale[resource.Name] = true
	r.byName.Add(resource.Name, resource, change)
	if resource.Local && !IsCache(resource) {
		for key, value := range resource.Labels {
			r.byLabel.Add(labelPair{key, value}, resource.Engine, change)
		}
	}
}

// Names returns every name that an engine or the store knows, in order.
func (r *Register) Names() []string {
	r.mu.RLock()
	names := slices.Collect(maps.Keys(r.byName))
	r.mu.RUnlock()
	for _, home := range r.store.Homes.All(string(r.kind)) {
		names = append(names, home.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Copies returns the resources that have the name, with those on healthy nodes first. If the store lists a node
// that is away and the view shows no copy there, the copy is built from the record and has no Summary.
func (r *Register) Copies(name string) []*view.Resource {
	// The store is read first, so that a node which comes back just now is in at least one of the lists.
	home := r.Home(name)
	away := r.away(home.Nodes)
	copies := r.seen(home)
	_, cache := r.settleScope(home, copies)
	for _, e := range away {
		if On(copies, e) == nil {
			driver := home.SharedBy
			copies = append(copies, &view.Resource{Engine: e, Kind: r.kind, Name: name, Driver: driver, Local: driver == ""})
		}
	}
	markScope(copies, home, cache)
	rank := func(c *view.Resource) int { return min(c.Engine.Status().Health, 1) }
	slices.SortFunc(copies, func(a, b *view.Resource) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Engine.ID, b.Engine.ID),
			cmp.Compare(a.LocalID, b.LocalID))
	})
	return copies
}

func (r *Register) away(nodeIDs []string) (engines []*view.Engine) {
	for _, id := range nodeIDs {
		if e := r.engines.ByID(id); e != nil && !r.viewIsComplete(id) {
			engines = append(engines, e)
		}
	}
	return engines
}

// seen returns the resources that the engines show under a record's name, except leftovers and one that a move
// hides.
func (r *Register) seen(home store.Home) []*view.Resource {
	r.mu.RLock()
	copies := slices.Collect(maps.Keys(r.byName[home.Name]))
	r.mu.RUnlock()
	return slices.DeleteFunc(copies, func(c *view.Resource) bool { return r.hides(home.Move, c) || r.isLeftover(c) })
}

// Split reads a reference that may have the form node/name. The engine is nil
// for a bare name.
func (r *Register) Split(ref string) (*view.Engine, string) {
	if node, name, qualified := strings.Cut(ref, "/"); qualified {
		if e := r.engines.Named(node); e != nil {
			return e, name
		}
	}
	return nil, ref
}

// Ambiguous returns the error for a bare name that several nodes have.
func Ambiguous(copies []*view.Resource) error {
	first := slices.MinFunc(copies, func(a, b *view.Resource) int { return cmp.Compare(a.Engine.Name(), b.Engine.Name()) })
	return fault.Invalid("%s %s is ambiguous: %s each have one; name it with its node, as in %s",
		first.Kind, first.Name, view.Names(Engines(copies)), Qualified(first))
}

// Qualified returns a resource's name in the form node/name.
func Qualified(resource *view.Resource) string { return resource.Engine.Name() + "/" + resource.Name }

// On returns the copy that is on e, or nil.
func On(copies []*view.Resource, e *view.Engine) *view.Resource {
	if i := slices.IndexFunc(copies, func(c *view.Resource) bool { return c.Engine == e }); i >= 0 {
		return copies[i]
	}
	return nil
}

// Engines returns the engines that the copies are on.
func Engines(copies []*view.Resource) []*view.Engine {
	engines := make([]*view.Engine, len(copies))
	for i, c := range copies {
		engines[i] = c.Engine
	}
	return slices.Compact(engines)
}

// Emptiest returns the working engine with the fewest resources of this kind, among those that suit. If none
// suits, it chooses among all, so that the client gets an engine's own refusal.
func (r *Register) Emptiest(suits func(*view.Engine) bool) (*view.Engine, error) {
	candidates := r.engines.Working()
	if len(candidates) == 0 {
		return nil, view.ErrNoneHealthy
	}
	suited := slices.DeleteFunc(slices.Clone(candidates), func(e *view.Engine) bool { return !suits(e) })
	if len(suited) > 0 {
		candidates = suited
	}
	return slices.MinFunc(candidates, func(a, b *view.Engine) int {
		return cmp.Or(cmp.Compare(b.Status().Health, a.Status().Health),
			cmp.Compare(len(a.Mirror.Resources(r.kind)), len(b.Mirror.Resources(r.kind))))
	}), nil
}

// Labelled returns the engines that have a local resource with a label. Cache volumes do not count.
func (r *Register) Labelled(key, value string) []*view.Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.byLabel[labelPair{key, value}]))
}

type labelPair struct{ key, value string }
