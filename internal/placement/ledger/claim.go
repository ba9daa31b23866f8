package cluster

import (
	"math/rand/v2"
	"strconv"

	"github.com/docker/docker/pkg/namesgenerator"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// claim holds a name, resources or both on a node while an engine is called.
// It ends when it is released, or when a container of its name appears there.
type claim struct {
	account *account
	name    string          // empty for an update
	holding *node.Container // nil for a rename
	// owner is the ID that a conflict over the name is blamed on.
	owner string
	// unclaimed is what account.unclaimed was when the claim was made.
	unclaimed int
	permit    *permit // for a create

	dropped bool
	// doubted is set when the call got no answer. From then on, answering
	// counts the rounds in a row in which the engine was well.
	doubted   bool
	answering int
}

func (c *claim) engine() *engine.Engine { return c.account.engine }

// place chooses a node for the request and claims what it needs there, in one
// step. A request without a name is given one: engines would choose theirs
// without regard to each other.
func (l *ledger) place(b *bid, req node.Request) (*claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.keptName != nil {
		l.drop(b.keptName)
	}
	if req.Name == "" {
		if b.madeUpName == "" || l.checkFree(b.madeUpName) != nil { // else extenders know it by this one
			b.madeUpName = l.unusedName()
		}
		req.Name = b.madeUpName
	} else if err := l.checkFreeFor(b, req.Name); err != nil {
		return nil, err
	}
	if nodeID, doubted := l.lastTried.Peek(req.Name); doubted {
		req.Preferred = map[string]bool{nodeID: true}
	}
	chosen, err := l.schedule(b, req)
	if err != nil {
		return nil, err
	}
	l.lastTried.Remove(req.Name)
	holding := new(b.decision.Container)
	if b.impliedGPUs != nil {
		holding.GPUs = b.impliedGPUs(chosen.engine)
	}
	held := l.open(&claim{account: chosen, name: req.Name, holding: holding, owner: req.Labels[label.SwarmID]})
	l.queue.Leave(b.ticket, l.fleet.Nodes())
	return held, nil
}

// keepName ends a failed create's claim on all but its name, which others have been refused
// and must not get before the next try. It returns nil if the name is no longer the create's.
func (l *ledger) keepName(c *claim) *claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.doubted {
		l.withdraw(c)
	}
	if l.checkFree(c.name) != nil {
		return nil
	}
	return l.open(&claim{account: c.account, name: c.name, owner: c.owner})
}

// claimName holds a new name for an existing container.
func (l *ledger) claimName(c *engine.Container, name string) (*claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.accountOf(c)
	if err != nil {
		return nil, err
	}
	if err := l.checkFree(name); err != nil {
		return nil, err
	}
	return l.open(&claim{account: a, name: name, owner: c.ID}), nil
}

// claimGrowth holds what a container needs beyond what it has, to have want.
func (l *ledger) claimGrowth(c *engine.Container, want spec.Reservation) (*claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.accountOf(c)
	if err != nil {
		return nil, err
	}
	var growth node.Resources
	if held := a.held[c.ID]; !held.Released {
		growth.NanoCPUs = max(want.NanoCPUs-held.Resources.NanoCPUs, 0)
		growth.Memory = max(want.Memory-held.Resources.Memory, 0)
	}
	reserved, capacity := a.node.Reserved(), a.node.Capacity
	const refusal = "no resources available to update container: node %s lacks %s (want %s more, %s free)"
	if free := max(capacity.Memory-reserved.Memory, 0); growth.Memory > free {
		return nil, fault.Unavailable(refusal, a.node.Name, "memory", human.Bytes(growth.Memory), human.Bytes(free))
	}
	if free := max(capacity.NanoCPUs-reserved.NanoCPUs, 0); growth.NanoCPUs > free {
		return nil, fault.Unavailable(refusal, a.node.Name, "CPUs", human.CPUs(growth.NanoCPUs), human.CPUs(free))
	}
	return l.open(&claim{account: a, holding: &node.Container{Resources: growth}}), nil
}

// accountOf fails if the container has gone since it was looked up.
func (l *ledger) accountOf(c *engine.Container) (*account, error) {
	if a := l.accounts[c.Engine.ID]; a != nil && a.held[c.ID] != nil {
		return a, nil
	}
	return nil, fault.NotFound("No such container: %s", c.Name)
}

func (l *ledger) checkFree(name string) error {
	var owner string
	if claimed := l.claims[name]; claimed != nil {
		owner = claimed.owner
	} else if existing := l.containers.Named(name); existing != nil {
		return nameHeldBy(name, existing)
	} else if task, away := l.awayTask(name); away {
		owner = task.ContainerID
	} else {
		return nil
	}
	return nameInUse(name, owner)
}

// checkFreeFor lets a task's replacement have the name that the original holds, and that
// earlier tries at a replacement may.
func (l *ledger) checkFreeFor(b *bid, name string) error {
	if b.heir == nil {
		if err := l.checkFree(name); err != nil {
			return err
		}
		return l.checkKnowable(name)
	}
	if claimed := l.claims[name]; claimed != nil {
		if !claimed.doubted || claimed.owner != b.heir.SwarmID {
			return nameInUse(name, claimed.owner)
		}
		l.withdraw(claimed)
	}
	for _, existing := range l.containers.AllNamed(name) {
		if existing.ID != b.heir.ContainerID && existing.Labels[label.SwarmID] != b.heir.SwarmID {
			return nameInUse(name, existing.ID)
		}
	}
	return nil
}

// nameInUse words a conflict exactly as an engine does: clients match on it.
func nameInUse(name, owner string) error {
	return fault.Conflict("Conflict. The container name %q is already in use by container %q. "+
		"You have to remove (or rename) that container to be able to reuse that name.", "/"+name, owner)
}

// unusedName lengthens its suggestions as they fail, since a large cluster has
// more containers than there are pairs of words.
func (l *ledger) unusedName() string {
	name := namesgenerator.GetRandomName(0)
	for l.checkFree(name) != nil {
		name += strconv.Itoa(rand.IntN(10))
	}
	return name
}

func (l *ledger) open(c *claim) *claim {
	c.unclaimed = c.account.unclaimed
	if c.name != "" {
		l.claims[c.name] = c
	}
	if c.holding != nil {
		c.account.edit().Add(c.holding)
	}
	return c
}

func (l *ledger) drop(c *claim) {
	if c.dropped {
		return
	}
	c.dropped = true
	delete(l.claims, c.name)
	if c.holding != nil {
		c.account.edit().Remove(c.holding)
	}
}

// release gives back what a claim holds, unless it is in doubt or nil.
func (l *ledger) release(c *claim) {
	if c == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.doubted {
		l.withdraw(c)
	}
}

// withdraw drops a claim that no container has taken over, and offers the room to those
// that wait.
func (l *ledger) withdraw(c *claim) {
	if !c.dropped {
		l.drop(c)
		l.queue.Changed(c.account.node)
	}
}
