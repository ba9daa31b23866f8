// Package homes knows which nodes have a volume or a network of a given name.
//
// A healthy engine is the truth about its own. For one that is away the store
// remembers, so that nothing is made anew, and empty, in its absence.
package homes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Register is for one kind of resource. It is safe for concurrent use.
type Register struct {
	Echoes

	kind    engine.Kind
	engines *roster.Roster
	store   *store.Store
	log     logrus.FieldLogger
	turns   pace.Turns

	mu      sync.RWMutex
	byName  map[string]map[*engine.Resource]struct{}
	byLabel map[labelPair]map[*engine.Engine]int
	unsure  map[string]bool                     // the names whose record may be out of date
	review  map[string]bool                     // the IDs of nodes for all of whose records that holds
	doubts  map[string]map[*engine.Engine]doubt // by name
}

// NewRegister returns the register of the engines' resources of a kind.
func NewRegister(kind engine.Kind, engines *roster.Roster, store *store.Store, log logrus.FieldLogger) *Register {
	return &Register{
		kind: kind, engines: engines, store: store, log: log,
		byName:  map[string]map[*engine.Resource]struct{}{},
		byLabel: map[labelPair]map[*engine.Engine]int{},
		unsure:  map[string]bool{},
		review:  map[string]bool{},
		doubts:  map[string]map[*engine.Engine]doubt{},
	}
}

// Replace swaps one reading of an engine's resources for the next.
func (r *Register) Replace(was, is []*engine.Resource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := make(map[*engine.Resource]bool, len(is))
	for _, resource := range is {
		kept[resource] = true
		if _, known := r.byName[resource.Name][resource]; known {
			continue
		}
		if r.byName[resource.Name] == nil {
			r.byName[resource.Name] = map[*engine.Resource]struct{}{}
		}
		r.byName[resource.Name][resource], r.unsure[resource.Name] = struct{}{}, true
		r.countLabels(resource, +1)
	}
	for _, resource := range was {
		if kept[resource] {
			continue
		}
		if delete(r.byName[resource.Name], resource); len(r.byName[resource.Name]) == 0 {
			delete(r.byName, resource.Name)
		}
		r.unsure[resource.Name] = true
		r.countLabels(resource, -1)
	}
}

// Names returns every name that an engine or the store knows, in order.
func (r *Register) Names() []string {
	r.mu.RLock()
	names := slices.Collect(maps.Keys(r.byName))
	r.mu.RUnlock()
	for _, home := range r.store.Homes(string(r.kind)) {
		names = append(names, home.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Copies returns what has the name, on nodes healthy or not, the healthy first.
// Where the store names a node that is away, and the view of that shows none, it returns
// what little the store knows: such a copy has no Summary.
func (r *Register) Copies(name string) []*engine.Resource {
	// In this order, a node that is being read just now is in one list or both.
	home := r.Home(name)
	away := r.away(home.Nodes)
	copies := r.seen(home)
	for _, e := range away {
		if On(copies, e) == nil {
			copies = append(copies, &engine.Resource{Engine: e, Kind: r.kind, Name: name, Driver: home.SharedBy, Local: home.SharedBy == ""})
		}
	}
	rank := func(c *engine.Resource) int { return min(c.Engine.Status().Health, 1) }
	slices.SortFunc(copies, func(a, b *engine.Resource) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Engine.ID, b.Engine.ID), cmp.Compare(a.LocalID, b.LocalID))
	})
	return copies
}

func (r *Register) away(nodeIDs []string) (engines []*engine.Engine) {
	for _, id := range nodeIDs {
		if e := r.engines.ByID(id); e != nil && !r.canDisprove(id) {
			engines = append(engines, e)
		}
	}
	return engines
}

// seen returns what the engines show under a record's name, less what its move hides.
func (r *Register) seen(home store.Home) []*engine.Resource {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.byName[home.Name])), func(c *engine.Resource) bool { return hides(home.Move, c) })
}

// Split reads a reference that may have the form node/name. The engine is nil
// for a bare name.
func (r *Register) Split(ref string) (*engine.Engine, string) {
	if node, name, qualified := strings.Cut(ref, "/"); qualified {
		if e := r.engines.Named(node); e != nil {
			return e, name
		}
	}
	return nil, ref
}

// Ambiguous returns the error for a bare name that several nodes have.
func Ambiguous(copies []*engine.Resource) error {
	first := copies[0]
	return fault.Invalid("%s %s is ambiguous: %s each have one; name it with its node, as in %s",
		first.Kind, first.Name, roster.Names(Engines(copies)), Qualified(first))
}

// Qualified returns a resource's name in the form node/name.
func Qualified(resource *engine.Resource) string { return resource.Engine.Name() + "/" + resource.Name }

// On returns the copy that is on e, or nil.
func On(copies []*engine.Resource, e *engine.Engine) *engine.Resource {
	if i := slices.IndexFunc(copies, func(c *engine.Resource) bool { return c.Engine == e }); i >= 0 {
		return copies[i]
	}
	return nil
}

// Engines returns the engines that the copies are on.
func Engines(copies []*engine.Resource) []*engine.Engine {
	engines := make([]*engine.Engine, len(copies))
	for i, c := range copies {
		engines[i] = c.Engine
	}
	return slices.Compact(engines)
}

// Emptiest returns the working engine with the fewest resources of the kind,
// among those that suit. If none suits, any may try and refuse in its own words.
func (r *Register) Emptiest(suits func(*engine.Engine) bool) (*engine.Engine, error) {
	candidates := r.engines.Working()
	if len(candidates) == 0 {
		return nil, roster.ErrNoneHealthy
	}
	if suited := slices.DeleteFunc(slices.Clone(candidates), func(e *engine.Engine) bool { return !suits(e) }); len(suited) > 0 {
		candidates = suited
	}
	return slices.MinFunc(candidates, func(a, b *engine.Engine) int {
		return cmp.Or(cmp.Compare(b.Status().Health, a.Status().Health), cmp.Compare(len(a.Resources(r.kind)), len(b.Resources(r.kind))))
	}), nil
}

// Labelled returns the engines that have a local resource with a label.
func (r *Register) Labelled(key, value string) []*engine.Engine {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.byLabel[labelPair{key, value}]))
}

type labelPair struct{ key, value string }

// countLabels keeps byLabel current. The caller holds r.mu.
func (r *Register) countLabels(resource *engine.Resource, change int) {
	if !resource.Local {
		return
	}
	for key, value := range resource.Labels {
		pair := labelPair{key, value}
		if r.byLabel[pair] == nil {
			r.byLabel[pair] = map[*engine.Engine]int{}
		}
		counts := r.byLabel[pair]
		if counts[resource.Engine] += change; counts[resource.Engine] == 0 {
			delete(counts, resource.Engine)
		}
		if len(counts) == 0 {
			delete(r.byLabel, pair)
		}
	}
}
