package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// ledger is the scheduler's picture of the cluster: what each node holds, and
// what has been promised to calls that are under way.
type ledger struct {
	containers *inventory.Inventory
	rules      spec.Rules
	// lastTried has, by container name, the ID of the node that left a create
	// unanswered and may be working on it still.
	lastTried *lru.Cache[string, string]
	// awayTask returns the task of a name if its node is away, and so may not have been read.
	awayTask func(name string) (store.Task, bool)
	// checkKnowable refuses a name that a node may have of which there is no view.
	checkKnowable func(name string) error

	mu       sync.Mutex // never held across I/O
	fleet    scheduler.Fleet
	accounts map[string]*account // by node ID
	claims   map[string]*claim   // by the name that they hold
	queue    queue.Queue
}

// account is one node's part of the ledger.
type account struct {
	engine *engine.Engine
	node   *node.Node // changed only by way of edit
	fleet  *scheduler.Fleet
	held   map[string]*node.Container // by container ID
	// starting counts, by container ID, the starts under way that hold GPUs.
	starting map[string]int
	// withheld counts the reasons to place nothing here, however healthy the engine is.
	withheld int
	// placedIn is the last term in which this manager has placed a container here.
	placedIn context.Context
	permit   *permit
	// unclaimed counts the containers that have turned up without a claim.
	unclaimed int
	// setAside has the IDs of those that came too late for their room.
	setAside map[string]bool
	// used is what the node's host was last measured to use.
	used   node.Resources
	usedAt time.Time
}

// edit returns the node for a change. The caller holds l.mu.
func (a *account) edit() *node.Node {
	a.fleet.Changed(a.node)
	return a.node
}

// setHealth tells the scheduler how fit the node is for more. The caller holds l.mu.
func (a *account) setHealth(health int) {
	if a.withheld > 0 {
		health = 0
	}
	a.edit().Health = health
}

func newLedger(containers *inventory.Inventory, rules spec.Rules, maxWaiting int) *ledger {
	const rememberedDoubts = 1024
	lastTried, _ := lru.New[string, string](rememberedDoubts) // fails only for a size below 1
	return &ledger{
		containers: containers, rules: rules, lastTried: lastTried, queue: queue.Queue{Limit: maxWaiting},
		accounts: map[string]*account{}, claims: map[string]*claim{},
	}
}

// account opens e's account on first use. The caller holds l.mu.
func (l *ledger) account(e *engine.Engine) *account {
	a := l.accounts[e.ID]
	if a == nil {
		a = &account{
			engine: e, node: &node.Node{ID: e.ID, Name: e.Name()}, fleet: &l.fleet,
			held: map[string]*node.Container{}, starting: map[string]int{}, setAside: map[string]bool{},
		}
		l.accounts[e.ID] = a
		l.fleet.Add(a.node)
	}
	return a
}

// close drops the account of an engine that has left, and the claims on it.
func (l *ledger) close(e *engine.Engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[e.ID]
	if a == nil {
		return
	}
	for _, open := range l.claims {
		if open.account == a {
			l.drop(open)
		}
	}
	delete(l.accounts, e.ID)
	l.fleet.Remove(a.node)
}

func (l *ledger) describe(e *engine.Engine, status *engine.Status, overcommit float64) {
	platforms := make([]node.Platform, len(status.Platforms))
	for i, platform := range status.Platforms {
		platforms[i] = node.Platform(platform)
	}
	physical := node.Resources{NanoCPUs: int64(status.CPUs) * nanoCPUsPerCPU, Memory: status.Memory}
	gpus, _ := gpusOf(status.Labels) // the member has warned of it

	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(e)
	a.setHealth(status.Health)
	n := a.edit()
	n.Name, n.Labels, n.Platforms, n.APIVersion = status.Name, status.Labels, platforms, status.API.Max
	n.Capacity, n.GPUs = physical.Overcommit(overcommit), gpus
	n.Cordoned, n.Failing = status.Cordoned, status.Trouble.PassedOver
	l.queue.Changed(n)
}

// withhold keeps placements off e until restore.
func (l *ledger) withhold(e *engine.Engine) (restore func()) {
	count := func(change int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if a := l.accounts[e.ID]; a != nil {
			a.withheld += change
			a.setHealth(e.Status().Health)
			l.queue.Changed(a.node)
		}
	}
	count(+1)
	return func() { count(-1) }
}

// replace swaps one reading of a container for the next. Either may be nil.
// A container takes over from the claim that was made for it.
func (l *ledger) replace(e *engine.Engine, was, is *engine.Container) {
	var holding *node.Container
	if is != nil {
		holding = holdingOf(is, l.rules)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(e)
	defer l.queue.Changed(a.node)
	var before *node.Container
	if was != nil {
		before = a.held[was.ID]
		a.edit().Remove(before)
		delete(a.held, was.ID)
	}
	if is == nil {
		delete(a.setAside, was.ID)
		return
	}
	if fulfilled := l.claims[is.Name]; fulfilled != nil && fulfilled.account == a {
		before = cmp.Or(before, fulfilled.holding)
		l.drop(fulfilled)
	} else if was == nil {
		a.noteUnclaimed(is, holding)
	}
	a.keepAside(is, holding)
	if !is.Inspected() && before != nil { // what it holds is unknown, and no less for that
		holding.Resources, holding.Ports, holding.GPUs = before.Resources, before.Ports, before.GPUs
	}
	a.edit().Add(holding)
	a.held[is.ID] = holding
}

func (l *ledger) setImages(e *engine.Engine, held []*engine.Image) {
	var refs []string
	for _, image := range held {
		refs = append(refs, image.ID, image.Fingerprint)
		for _, tag := range image.Tags {
			repository, _ := images.SplitTag(tag)
			refs = append(refs, tag, repository)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.account(e).edit()
	n.SetImages(refs)
	l.queue.Changed(n)
}

// readUsage fills in what is reserved on a node, and how much can be.
func (l *ledger) readUsage(into *Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[into.ID]; a != nil {
		into.Reserved, into.Capacity = a.node.Reserved(), a.node.Capacity
		into.ReservedGPUs, into.GPUs = len(a.node.GPUs)-a.node.FreeGPUs(), len(a.node.GPUs)
	}
}
