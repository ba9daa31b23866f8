package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A Claim holds a name, room or both on a node while its engine is called. It ends when it is
// released, or when a container of its name appears on that node.
type Claim struct {
	account     *account
	name        string          // empty if it holds only room
	reservation *node.Container // nil if it holds only a name
	// owner is the ID of the container that the claim is for, or its Swarm ID if it is yet to be created.
	// A conflict over the name reports it.
	owner string
	// unclaimed is what account.unclaimed was when the claim was made.
	unclaimed int

	ended   bool
	pending bool
	// healthyRounds counts the calls of Overdue in a row at which a pending claim's node was healthy.
	healthyRounds int
}

// NodeID returns the node that the claim is on.
func (c *Claim) NodeID() string { return c.account.node.ID }

// Name returns the name that the claim holds.
func (c *Claim) Name() string { return c.name }

// GPUs returns the IDs of the GPUs that a create was given.
func (c *Claim) GPUs() []string { return c.reservation.GPUs.IDs }

// open enters a new claim. The caller holds l.mu.
func (l *Ledger) open(c *Claim) *Claim {
	c.unclaimed = c.account.unclaimed
	if c.name != "" {
		l.claims[c.name] = c
	}
	if c.reservation != nil {
		c.account.edit().Add(c.reservation)
	}
	return c
}

// drop ends a claim, if it has not ended yet. The caller holds l.mu.
func (l *Ledger) drop(c *Claim) {
	if c.ended {
		return
	}
	c.ended = true
	delete(l.claims, c.name)
	if c.reservation != nil {
		c.account.edit().Remove(c.reservation)
	}
	if c.account.restarts[c.owner] == c {
		delete(c.account.restarts, c.owner)
	}
	if i := slices.Index(c.account.starts, c); i >= 0 {
		c.account.starts = slices.Delete(c.account.starts, i, i+1)
	}
}

// withdraw drops a claim that no container has taken over, and offers its room to the queue.
// The caller holds l.mu.
func (l *Ledger) withdraw(c *Claim) {
	if !c.ended {
		l.drop(c)
		l.queue.Changed(c.account.node)
	}
}

// Release gives back what a claim holds, unless it is pending. The claim may be nil, or have ended.
func (l *Ledger) Release(c *Claim) {
	if c == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.pending {
		l.withdraw(c)
	}
}

// Recheck reports whether a create's claim still has its room. It may not, if a container has appeared
// on the node without a claim since. From now until term ends, an unclaimed container that a manager
// made, and for which the node has no room, is late: it reserves nothing until AdmitLate lets it start.
func (l *Ledger) Recheck(term context.Context, c *Claim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := c.account
	a.placedIn = term
	if c.ended || c.unclaimed == a.unclaimed {
		return true
	}
	a.edit().Remove(c.reservation)
	defer a.edit().Add(c.reservation)
	return HasRoom(a.node, c.reservation)
}

// AdmitLate gives a late container its reservation, or fails if there is no room for it.
// It does nothing for any other container.
func (l *Ledger) AdmitLate(c Ref) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[c.NodeID]
	if a == nil || !a.late[c.ID] {
		return nil
	}
	if claim := a.restarts[c.ID]; claim != nil { // The start has claimed the very room that it is about to be given.
		l.withdraw(claim)
	}
	reservation := *a.reservations[c.ID]
	reservation.Released = false
	if !HasRoom(a.node, &reservation) {
		return fault.Conflict("container %s reached node %s after its room there had gone to another: "+
			"wait for room, or remove it and create it again", c.Name, a.node.Name)
	}
	delete(a.late, c.ID)
	a.reserve(c.ID, &reservation)
	return nil
}

// ClaimGrowth claims what a container needs on top of its reservation to have want.
func (l *Ledger) ClaimGrowth(c Ref, want node.Resources) (*Claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, has, err := l.find(c)
	if err != nil {
		return nil, err
	}
	var growth node.Resources
	if !has.Released {
		growth.NanoCPUs = max(want.NanoCPUs-has.Resources.NanoCPUs, 0)
		growth.Memory = max(want.Memory-has.Resources.Memory, 0)
	}
	const refusal = "no resources available to update container: node %s lacks %s (want %s more, %s free)"
	if free := max(a.node.Free().Memory, 0); growth.Memory > free {
		return nil, fault.Unavailable(refusal, a.node.Name, "memory", human.Bytes(growth.Memory), human.Bytes(free))
	}
	if free := max(a.node.Free().NanoCPUs, 0); growth.NanoCPUs > free {
		return nil, fault.Unavailable(refusal, a.node.Name, "CPUs", human.CPUs(growth.NanoCPUs), human.CPUs(free))
	}
	return l.open(&Claim{account: a, reservation: &node.Container{Resources: growth}}), nil
}

// ClaimRoom claims the CPUs, memory and ports that a container has released, so that it can run again. It reports
// false if others have taken some of those, or one of its GPUs. The claim is nil if there is nothing to claim.
func (l *Ledger) ClaimRoom(c Ref) (_ *Claim, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, has, err := l.find(c)
	if err != nil || !has.Released || a.isStarting(c.ID) {
		return nil, true
	}
	if !HasRoom(a.node, has) {
		return nil, false
	}
	if has.Resources == (node.Resources{}) && len(has.Ports) == 0 {
		return nil, true
	}
	room := &node.Container{Resources: has.Resources, Ports: has.Ports}
	a.restarts[c.ID] = l.open(&Claim{account: a, owner: c.ID, reservation: room})
	return a.restarts[c.ID], true
}

func (a *account) isStarting(id string) bool {
	return a.restarts[id] != nil || slices.ContainsFunc(a.starts, func(start *Claim) bool { return start.owner == id })
}

// ClaimGPUs claims a container's GPUs so that it can run again. It fails if another container has
// taken one of them since this one stopped.
func (l *Ledger) ClaimGPUs(c Ref) (*Claim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, has, err := l.find(c)
	if err != nil {
		return nil, err
	}
	starting := slices.ContainsFunc(a.starts, func(start *Claim) bool { return start.owner == c.ID })
	if taken := a.node.TakenGPUs(has.GPUs); len(taken) > 0 && has.Released && !starting {
		return nil, fault.Conflict("container %s cannot run again: another container on node %s has taken its GPU %s; "+
			"wait for that one to end, or run a new container", c.Name, a.node.Name, strings.Join(taken, ", "))
	}
	start := l.open(&Claim{account: a, owner: c.ID, reservation: &node.Container{GPUs: has.GPUs}})
	a.starts = append(a.starts, start)
	return start, nil
}
