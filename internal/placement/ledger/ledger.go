// Package ledger records what is reserved on each node, and decides where there is room for more.
//
// A container that exists has a reservation: its CPUs, memory, ports and GPUs. A call to an engine that is
// still under way has a [Claim], which holds the same things, and a name, until the container shows up or
// the call fails. Choosing a node and claiming on it are one step under one lock, so two creates never get
// the same room or the same name. The same lock guards the queue of creates that wait for room.
//
// The package does no I/O and starts no goroutines. It knows nodes and containers by their IDs only.
package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Directory tells the ledger about existing containers across all nodes. The ledger calls it with its
// lock held, so it must answer from memory. A container must be in the directory before it is passed
// to [Ledger.SetContainer], or else its name would be free for a moment.
type Directory interface {
	// InUse reports whether a container has the name.
	InUse(name string) bool
	// CheckName fails unless a request may have the name. A replacement may have its original's.
	CheckName(name string, original Original) error
	// Project returns the containers of a Compose project.
	Project(name string) []ProjectMember
}

// Ledger is safe for concurrent use.
type Ledger struct {
	directory Directory
	// lastTried maps a container name to the node that never answered a create of that name.
	lastTried *lru.Cache[string, string]

	mu       sync.Mutex
	fleet    scheduler.Fleet
	accounts map[string]*account // by node ID
	claims   map[string]*Claim   // by the name that they hold
	queue    queue.Queue
}

// account is one node's part of the ledger.
type account struct {
	node  *node.Node // changed only through edit
	fleet *scheduler.Fleet

	health int // as last given to SetNode
	// withheld counts the reasons to place nothing here, however healthy the node is.
	withheld int

	reservations map[string]*node.Container // by container ID
	// starts has the claims on the GPUs of containers that are being started.
	starts []*Claim
	// restarts has the claims on the other room of those that have run before, by container ID.
	restarts map[string]*Claim

	// placedIn is the last term in which this manager placed a container here.
	placedIn context.Context
	// unclaimed counts the containers that have ever appeared here without a claim.
	unclaimed int
	// late has the IDs of the containers that appeared after their room had gone to others.
	late map[string]bool

	used       node.Resources
	measuredAt time.Time
}

// edit returns the node for a change, and has the scheduler forget what it has cached about it.
func (a *account) edit() *node.Node {
	a.fleet.Changed(a.node)
	return a.node
}

// publishHealth shows the scheduler the node's health, or none while the node is withheld.
func (a *account) publishHealth() {
	if a.edit().Health = a.health; a.withheld > 0 {
		a.node.Health = 0
	}
}

// reserve replaces a container's reservation. A nil one removes it.
func (a *account) reserve(id string, reservation *node.Container) {
	if old := a.reservations[id]; old != nil {
		a.edit().Remove(old)
		delete(a.reservations, id)
	}
	if reservation != nil {
		a.edit().Add(reservation)
		a.reservations[id] = reservation
	}
}

// New returns an empty ledger, in which up to maxWaiting creates may wait for room.
func New(directory Directory, maxWaiting int) *Ledger {
	const rememberedNames = 1024
	lastTried, _ := lru.New[string, string](rememberedNames) // fails only for a size below 1
	return &Ledger{
		directory: directory, lastTried: lastTried, queue: queue.Queue{Limit: maxWaiting},
		accounts: map[string]*account{}, claims: map[string]*Claim{},
	}
}

// account returns a node's account, which it opens on first use. The caller holds l.mu.
func (l *Ledger) account(nodeID string) *account {
	a := l.accounts[nodeID]
	if a == nil {
		a = &account{
			node: &node.Node{ID: nodeID}, fleet: &l.fleet,
			reservations: map[string]*node.Container{}, late: map[string]bool{}, restarts: map[string]*Claim{},
		}
		l.accounts[nodeID] = a
		l.fleet.Add(a.node)
	}
	return a
}

// SetNode records what a node is and has. It reads only the exported fields of described.
func (l *Ledger) SetNode(described *node.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(described.ID)
	n := a.edit()
	n.Name, n.Labels, n.Platforms = described.Name, described.Labels, described.Platforms
	n.APIVersion, n.Capacity, n.GPUs = described.APIVersion, described.Capacity, described.GPUs
	n.Cordoned, n.Failing, a.health = described.Cordoned, described.Failing, described.Health
	a.publishHealth()
	l.queue.Changed(n)
}

// RemoveNode forgets a node, and frees the names that are claimed on it.
func (l *Ledger) RemoveNode(nodeID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[nodeID]
	if a == nil {
		return
	}
	for _, c := range l.claims {
		if c.account == a {
			l.drop(c)
		}
	}
	delete(l.accounts, nodeID)
	l.fleet.Remove(a.node)
}

// Withhold keeps new containers off a node until restore is called, or until the node is removed.
func (l *Ledger) Withhold(nodeID string) (restore func()) {
	l.mu.Lock()
	withheld := l.accounts[nodeID]
	l.mu.Unlock()
	count := func(change int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if a := l.accounts[nodeID]; a != nil && a == withheld { // The node may have been removed and added again.
			a.withheld += change
			a.publishHealth()
			l.queue.Changed(a.node)
		}
	}
	count(+1)
	return func() { count(-1) }
}

// SetImages records the names and IDs of a node's images.
func (l *Ledger) SetImages(nodeID string, refs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.account(nodeID).edit()
	n.SetImages(refs)
	l.queue.Changed(n)
}

// firstSpan is how much a node's first reading counts for. It covers only a moment, often a busy one.
const firstSpan = time.Second

// SetLoad records what has just been measured on a node's host, which has so much CPU and memory.
// It works out the reading's Span.
func (l *Ledger) SetLoad(nodeID string, r node.Reading, host node.Resources) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[nodeID]; a != nil {
		if r.Span = time.Since(a.measuredAt); a.measuredAt.IsZero() {
			r.Span = firstSpan
		}
		a.edit().SetLoad(r)
		a.used, a.measuredAt = r.Of(host), time.Now()
	}
}

// Container is an existing container, as the ledger needs to know it.
type Container struct {
	// Reservation is what it takes from its node. The ledger keeps it, and may change it.
	Reservation *node.Container
	// Managed is set if a manager created it.
	Managed bool
	// NeverStarted is set until its first start.
	NeverStarted bool
	// Partial is set if its limits could not be read. It then keeps what it had reserved or claimed before.
	Partial bool
}

// SetContainer records a new container, or a change to one. It takes over from the claim on its name.
func (l *Ledger) SetContainer(nodeID string, c Container) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, is := l.account(nodeID), c.Reservation
	before := a.reservations[is.ID]
	if claim := l.claims[is.Name]; claim != nil && claim.account == a {
		before = cmp.Or(before, claim.reservation)
		l.drop(claim)
	} else if before == nil {
		a.unclaimed++
		// This may be an earlier primary's create, which reached the engine after this one gave the room away.
		if a.placedIn != nil && a.placedIn.Err() == nil && c.Managed && !HasRoom(a.node, is) {
			a.late[is.ID] = true
		}
	}
	if a.late[is.ID] && c.NeverStarted && !is.Released {
		is.Released = true
	} else {
		delete(a.late, is.ID)
	}
	if c.Partial && before != nil {
		is.Resources, is.Ports, is.GPUs = before.Resources, before.Ports, before.GPUs
	}
	if claim := a.restarts[is.ID]; claim != nil && !is.Released {
		l.drop(claim)
	}
	a.reserve(is.ID, is)
	l.queue.Changed(a.node)
}

// RemoveContainer frees what a container had reserved.
func (l *Ledger) RemoveContainer(nodeID, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[nodeID]; a != nil {
		a.reserve(id, nil)
		delete(a.late, id)
		l.queue.Changed(a.node)
	}
}

// Ref names an existing container.
type Ref struct{ NodeID, ID, Name string }

// find returns a container's account and reservation. It fails if the container has gone since the
// caller looked it up. The caller holds l.mu.
func (l *Ledger) find(c Ref) (*account, *node.Container, error) {
	if a := l.accounts[c.NodeID]; a != nil && a.reservations[c.ID] != nil {
		return a, a.reservations[c.ID], nil
	}
	return nil, nil, fault.NotFound("No such container: %s", c.Name)
}

// Usage is how full a node is. What is claimed counts as reserved.
type Usage struct {
	Reserved, Capacity node.Resources
	ReservedGPUs, GPUs int
	Active             int // as in [node.Node.Active]
	// Used is the last measurement of the node's host, if MeasuredAt is not zero.
	Used       node.Resources
	MeasuredAt time.Time
}

// Usage returns the zero value for an unknown node.
func (l *Ledger) Usage(nodeID string) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[nodeID]
	if a == nil {
		return Usage{}
	}
	n := a.node
	return Usage{
		Reserved: n.Reserved(), Capacity: n.Capacity, ReservedGPUs: len(n.GPUs) - n.FreeGPUs(), GPUs: len(n.GPUs),
		Active: n.Active(), Used: a.used, MeasuredAt: a.measuredAt,
	}
}

// Clone returns a copy to try moves out on. It has the nodes, in the order of their names, and their
// reservations. It has no claims, no queue and no measurements.
func (l *Ledger) Clone() *Ledger {
	l.mu.Lock()
	var nodes []*node.Node
	reservations := map[string][]*node.Container{}
	for id, a := range l.accounts {
		n := new(a.node.AtBest())
		n.Health, n.Cordoned, n.Failing = a.node.Health, a.node.Cordoned, a.node.Failing
		nodes, reservations[id] = append(nodes, n), slices.Collect(maps.Values(a.reservations))
	}
	l.mu.Unlock() // Indexing the containers takes a while, and creates must not wait for it.

	clone := New(l.directory, 0)
	slices.SortFunc(nodes, func(a, b *node.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range nodes {
		a := clone.account(n.ID)
		*a.node, a.health = *n, n.Health
		for _, reservation := range reservations[n.ID] {
			a.reserve(reservation.ID, reservation)
		}
	}
	return clone
}

// HasRoom reports whether n could take c besides all that it has.
func HasRoom(n *node.Node, c *node.Container) bool {
	free, req := n.Free(), node.Request{Container: *c}
	return c.Resources.Memory <= max(free.Memory, 0) && c.Resources.NanoCPUs <= max(free.NanoCPUs, 0) &&
		len(n.TakenGPUs(c.GPUs)) == 0 &&
		!slices.ContainsFunc(req.Bindings(), func(b node.Binding) bool { return !n.CanBind(b) })
}
