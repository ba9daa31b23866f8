package ledger_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// The model is a flat list of containers and claims. It keeps no totals and no indexes: each question is
// answered by going through the list.

type modelNode struct {
	id                string
	capacity          node.Resources
	healthy, cordoned bool
	withheld          int
	placedIn          context.Context
}

// entry is a container if it has an ID, and otherwise a claim.
type entry struct {
	on       *modelNode
	id, name string
	needs    node.Resources
	port     uint16
	gpus     []string

	released, late bool

	claim         *ledger.Claim
	nameOnly      bool
	creates       bool
	renames       *entry
	starts        *entry
	pending       bool
	healthyRounds int
	// overtaken is set once a container has come to its node without a claim.
	overtaken bool
}

func (e *entry) ref() ledger.Ref { return ledger.Ref{NodeID: e.on.id, ID: e.id, Name: e.name} }

func (e *entry) container() *node.Container {
	c := &node.Container{ID: e.id, Name: e.name, Resources: e.needs, GPUs: node.GPUs{IDs: e.gpus}, Released: e.released}
	if e.port != 0 {
		c.Ports = []node.Port{{First: e.port, Last: e.port}}
	}
	return c
}

// world runs each operation on both a ledger and the model, and compares them.
type world struct {
	*fixture
	rand *rand.Rand

	nodes     []*modelNode
	entries   []*entry
	issued    []*entry // all claims, including those that have ended
	restores  []func()
	lastTried map[string]string
	term      context.Context
	endTerm   context.CancelFunc
	lastID    int
	outcomes  map[string]int
}

func pick[T any](w *world, from []T) (picked T) {
	if len(from) == 0 {
		return picked
	}
	return from[w.rand.IntN(len(from))]
}

func (w *world) sometimes() bool  { return w.rand.IntN(4) == 0 }
func (w *world) someName() string { return "c" + strconv.Itoa(w.rand.IntN(24)) }

func (w *world) someResources(most int64) node.Resources {
	return node.Resources{NanoCPUs: 1 + w.rand.Int64N(most), Memory: 1 + w.rand.Int64N(most)}
}

func (w *world) where(keep func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(w.entries), func(e *entry) bool { return !keep(e) })
}

func (w *world) someContainer() *entry {
	return pick(w, w.where(func(e *entry) bool { return e.id != "" }))
}

func (w *world) named(name string) []*entry {
	return w.where(func(e *entry) bool { return e.name == name })
}

func (w *world) forget(gone *entry) { w.entries = w.where(func(e *entry) bool { return e != gone }) }

func (w *world) open(claim *entry) {
	w.entries, w.issued = append(w.entries, claim), append(w.issued, claim)
}

// expect compares an outcome with the model's, and counts it, so that the test can show that it met both.
func (w *world) expect(what string, got, want bool) bool {
	w.Helper()
	if got != want {
		w.Fatalf("%s: the ledger says %v, the model %v", what, got, want)
	}
	w.outcomes[fmt.Sprint(what, ": ", got)]++
	return got
}

// load is what a node's entries take from it.
type load struct {
	reserved node.Resources
	ports    map[uint16]bool
	gpus     map[string]bool
	count    int
}

func (w *world) loadOf(n *modelNode, without *entry) load {
	sum := load{ports: map[uint16]bool{}, gpus: map[string]bool{}}
	for _, e := range w.where(func(e *entry) bool { return e.on == n && e != without && !e.nameOnly }) {
		if e.released || e.late {
			continue
		}
		sum.count++
		sum.reserved.NanoCPUs += e.needs.NanoCPUs
		sum.reserved.Memory += e.needs.Memory
		sum.ports[e.port] = e.port != 0
		for _, gpu := range e.gpus {
			sum.gpus[gpu] = true
		}
	}
	return sum
}

func (w *world) HasRoom(n *modelNode, e, without *entry) bool {
	sum := w.loadOf(n, without)
	return (e.needs.NanoCPUs == 0 || sum.reserved.NanoCPUs+e.needs.NanoCPUs <= n.capacity.NanoCPUs) &&
		(e.needs.Memory == 0 || sum.reserved.Memory+e.needs.Memory <= n.capacity.Memory) &&
		!sum.ports[e.port] && !slices.ContainsFunc(e.gpus, func(gpu string) bool { return sum.gpus[gpu] })
}

func (w *world) setNode() {
	id := "n" + strconv.Itoa(w.rand.IntN(4))
	i := slices.IndexFunc(w.nodes, func(n *modelNode) bool { return n.id == id })
	if i < 0 {
		i, w.nodes = len(w.nodes), append(w.nodes, &modelNode{id: id})
	}
	n := w.nodes[i]
	n.capacity, n.healthy, n.cordoned = w.someResources(16), w.rand.IntN(8) > 0, w.rand.IntN(8) == 0
	described := newNode(id, n.capacity)
	if described.Cordoned = n.cordoned; !n.healthy {
		described.Health = 0
	}
	w.ledger.SetNode(described)
}

func (w *world) removeNode() {
	if n := pick(w, w.nodes); n != nil && w.sometimes() {
		w.ledger.RemoveNode(n.id)
		w.nodes = slices.DeleteFunc(w.nodes, func(other *modelNode) bool { return other == n })
		for _, e := range w.where(func(e *entry) bool { return e.on == n }) {
			w.forget(e)
			delete(w.directory, e.id)
		}
	}
}

func (w *world) withhold() {
	if n := pick(w, w.nodes); n != nil && len(w.restores) < 2 && w.sometimes() {
		restore := w.ledger.Withhold(n.id)
		n.withheld++
		w.restores = append(w.restores, func() { restore(); n.withheld-- })
	} else if len(w.restores) > 0 {
		w.restores[0]()
		w.restores = w.restores[1:]
	}
}

func (w *world) newTerm() {
	w.endTerm()
	w.term, w.endTerm = context.WithCancel(w.Context())
}

func (w *world) place() { w.placeAs(w.someName(), nil) }

func (w *world) placeAs(name string, kept *entry) {
	e := &entry{name: name, needs: w.someResources(4), port: pick(w, []uint16{0, 0, 80, 81}), creates: true}
	order := w.order(*e.container())
	order.GPUs.Count = pick(w, []int{0, 0, 1, 2})
	var original *entry
	if w.sometimes() {
		if original = w.someContainer(); original != nil {
			order.Original.Ref = original.ref()
		}
	}
	if kept != nil {
		order.KeptName = kept.claim
		w.forget(kept)
	}
	var fitting []string
	for _, n := range w.nodes {
		if n.healthy && !n.cordoned && n.withheld == 0 && w.HasRoom(n, e, original) &&
			len(w.loadOf(n, original).gpus)+order.GPUs.Count <= gpusPerNode {
			fitting = append(fitting, n.id)
		}
	}

	_, err := w.ledger.Preview(order)
	w.expect("a preview finds room", err == nil, len(fitting) > 0)
	e.claim, err = w.try(order)
	if !w.expect("a create's name is free", err == nil || ledger.IsRefusal(err), len(w.named(name)) == 0) ||
		!w.expect("a create finds room", err == nil, len(fitting) > 0) {
		return
	}
	if slices.Contains(fitting, w.lastTried[name]) {
		fitting = []string{w.lastTried[name]}
	}
	delete(w.lastTried, name)
	if !slices.Contains(fitting, e.claim.NodeID()) {
		w.Fatalf("%s was placed on %s, want one of %v", name, e.claim.NodeID(), fitting)
	}
	e.on = w.nodes[slices.IndexFunc(w.nodes, func(n *modelNode) bool { return n.id == e.claim.NodeID() })]
	if e.gpus = e.claim.GPUs(); len(e.gpus) != order.GPUs.Count || !w.HasRoom(e.on, e, original) {
		w.Fatalf("%s wants %d free GPUs, and got %v", name, order.GPUs.Count, e.gpus)
	}
	w.open(e)
}

// someClaim prefers the latest claims, of which some have ended.
func (w *world) someClaim() *entry { return pick(w, w.issued[max(len(w.issued)-6, 0):]) }

func (w *world) release() {
	if e := pick(w, []*entry{w.someClaim(), pick(w, w.entries)}); e != nil && e.claim != nil {
		if w.ledger.Release(e.claim); !e.pending {
			w.forget(e)
		}
	}
}

func (w *world) keepName() {
	e := w.someClaim()
	if e == nil || !e.creates || !slices.Contains(w.nodes, e.on) {
		return
	}
	kept := &entry{on: e.on, name: e.name, nameOnly: true, claim: w.ledger.KeepName(e.claim)}
	if !e.pending {
		w.forget(e)
	}
	if w.expect("a name is kept", kept.claim != nil, len(w.named(e.name)) == 0) {
		if w.open(kept); w.sometimes() {
			w.placeAs(e.name, kept)
		}
	}
}

func (w *world) recheck() {
	if e := w.someClaim(); e != nil && e.creates {
		stands := !slices.Contains(w.entries, e) || !e.overtaken || w.HasRoom(e.on, e, e)
		w.expect("a claim still has its room", w.ledger.Recheck(w.term, e.claim), stands)
		e.on.placedIn = w.term
	}
}

func (w *world) markPending() {
	if e := w.someClaim(); e != nil && e.name != "" {
		w.ledger.MarkPending(e.claim)
		e.pending = true
	}
}

func (w *world) resolve() {
	overdue := w.ledger.Overdue()
	for _, e := range w.issued {
		if e.healthyRounds++; !e.pending || !e.on.healthy || e.on.withheld > 0 || !slices.Contains(w.entries, e) {
			e.healthyRounds = 0
		}
		if w.expect("a claim is overdue", slices.Contains(overdue, e.claim), e.healthyRounds > 1) {
			w.ledger.Resolve(e.claim)
			w.lastTried[e.name] = e.on.id
			w.forget(e)
		}
	}
}

// report tells the directory and the ledger of a container, as its engine would.
func (w *world) report(e *entry, as ledger.Container) {
	if as.Reservation = e.container(); as.Partial {
		as.Reservation = &node.Container{ID: e.id, Name: e.name, Released: e.released}
	}
	w.directory[e.id] = ledger.ProjectMember{Ref: e.ref()}
	w.ledger.SetContainer(e.on.id, as)
}

func (w *world) newID() string {
	w.lastID++
	return "id" + strconv.Itoa(w.lastID)
}

// fulfil lets a create or a rename take effect.
func (w *world) fulfil() {
	claim := pick(w, w.where(func(e *entry) bool { return e.creates || slices.Contains(w.entries, e.renames) }))
	if claim == nil {
		return
	}
	e := claim.renames
	if e == nil {
		e = &entry{on: claim.on, id: w.newID(), needs: claim.needs, port: claim.port, gpus: claim.gpus}
		w.entries = append(w.entries, e)
	}
	e.name = claim.name
	w.forget(claim)
	w.report(e, ledger.Container{Managed: true, NeverStarted: true, Partial: w.sometimes()})
}

// arrive has a container appear without a claim.
func (w *world) arrive() {
	e := &entry{on: pick(w, w.nodes), id: w.newID(), needs: w.someResources(6), port: pick(w, []uint16{0, 0, 80})}
	if e.name, e.gpus = e.id, pick(w, [][]string{nil, nil, {"0"}}); e.on == nil {
		return
	}
	managed := !w.sometimes()
	e.late = managed && e.on.placedIn == w.term && !w.HasRoom(e.on, e, nil)
	for _, other := range w.entries {
		other.overtaken = other.overtaken || other.on == e.on
	}
	w.entries = append(w.entries, e)
	w.report(e, ledger.Container{Managed: managed, NeverStarted: true})
}

func (w *world) admit() {
	if e := pick(w, w.where(func(e *entry) bool { return e.late })); e != nil {
		e.late = !w.expect("a late container is admitted", w.ledger.AdmitLate(e.ref()) == nil, w.HasRoom(e.on, e, e))
	}
}

// change starts or stops a container behind the ledger's back, and may change its limits.
func (w *world) change() {
	if e := w.someContainer(); e != nil {
		partial := w.sometimes()
		if e.released, e.late = w.rand.IntN(2) == 0, false; !partial && w.sometimes() {
			e.needs = w.someResources(4)
		}
		w.report(e, ledger.Container{Managed: true, Partial: partial})
	}
}

func (w *world) remove() {
	if e := w.someContainer(); e != nil {
		w.forget(e)
		delete(w.directory, e.id)
		w.ledger.RemoveContainer(e.on.id, e.id)
	}
}

func (w *world) rename() {
	if e, name := w.someContainer(), w.someName(); e != nil {
		claim, err := w.ledger.ClaimName(e.ref(), name)
		if w.expect("a new name is free", err == nil, len(w.named(name)) == 0) {
			w.open(&entry{on: e.on, name: name, nameOnly: true, renames: e, claim: claim})
		}
	}
}

func (w *world) grow() {
	e, want := w.someContainer(), w.someResources(6)
	if e == nil {
		return
	}
	growth := &entry{on: e.on}
	if !e.released && !e.late {
		growth.needs.NanoCPUs = max(want.NanoCPUs-e.needs.NanoCPUs, 0)
		growth.needs.Memory = max(want.Memory-e.needs.Memory, 0)
	}
	var err error
	growth.claim, err = w.ledger.ClaimGrowth(e.ref(), want)
	if w.expect("a container may grow", err == nil, w.HasRoom(e.on, growth, nil)) {
		w.open(growth)
	}
}

func (w *world) start() {
	e := pick(w, w.where(func(e *entry) bool { return e.id != "" && len(e.gpus) > 0 }))
	if e == nil {
		return
	}
	start := &entry{on: e.on, gpus: e.gpus, starts: e}
	hasThem := !e.released && !e.late || len(w.where(func(other *entry) bool { return other.starts == e })) > 0
	var err error
	start.claim, err = w.ledger.ClaimGPUs(e.ref())
	if w.expect("a container gets its GPUs back", err == nil, hasThem || w.HasRoom(e.on, start, nil)) {
		w.open(start)
	}
}

// clone checks that a clone has the containers but not the claims, and empties it, which must not touch the ledger.
func (w *world) clone() {
	clone, all := w.ledger.Clone(), w.entries
	w.entries = w.where(func(e *entry) bool { return e.id != "" })
	w.checkUsage(clone)
	for _, e := range w.entries {
		clone.RemoveContainer(e.on.id, e.id)
	}
	w.entries = all
}

func (w *world) checkUsage(l *ledger.Ledger) {
	w.Helper()
	for _, n := range w.nodes {
		sum := w.loadOf(n, nil)
		want := ledger.Usage{
			Reserved: sum.reserved, Capacity: n.capacity, Active: sum.count,
			ReservedGPUs: len(sum.gpus), GPUs: gpusPerNode,
		}
		if got := l.Usage(n.id); got != want {
			w.Fatalf("%s has %+v, want %+v", n.id, got, want)
		}
	}
}

func (w *world) check() {
	w.checkUsage(w.ledger)
	name := w.someName()
	if holders := len(w.named(name)); holders > 1 || (w.ledger.CheckName(name) == nil) != (holders == 0) {
		w.Fatalf("%s has %d holders, and the ledger says: %v", name, holders, w.ledger.CheckName(name))
	}
}

func TestLedgerAgreesWithANaiveModel(t *testing.T) {
	operations := []func(*world){
		(*world).setNode, (*world).removeNode, (*world).withhold, (*world).newTerm, (*world).clone,
		(*world).place, (*world).place, (*world).place, (*world).recheck, (*world).recheck, (*world).keepName,
		(*world).release, (*world).release, (*world).release, (*world).markPending, (*world).resolve,
		(*world).fulfil, (*world).arrive, (*world).admit, (*world).change, (*world).remove, (*world).remove,
		(*world).rename, (*world).grow, (*world).start,
	}
	outcomes := map[string]int{}
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{fixture: newFixture(t), rand: rand.New(rand.NewPCG(seed, 0)), outcomes: outcomes}
			w.lastTried, w.endTerm = map[string]string{}, func() {}
			w.newTerm()
			for range 500 {
				pick(w, operations)(w)
				w.check()
			}
			for _, e := range w.issued {
				w.ledger.Resolve(e.claim)
				w.forget(e)
			}
			for len(w.entries) > 0 {
				w.remove()
			}
			for range 100 {
				w.check()
			}
		})
	}
	const questions = 10
	if len(outcomes) != 2*questions {
		t.Errorf("not every question got both answers: %v", outcomes)
	}
}
