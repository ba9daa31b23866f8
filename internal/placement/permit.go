package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A create can be on its way to an engine when its primary is deposed, and arrive after the next
// primary has given the same room to another. Two things keep it from overbooking the node.
//
// Before its first create on a node, a primary takes a permit from the agent, which then refuses
// the creates of all earlier ones, and reads the engine again. A primary proves its term between
// taking a permit and using it, so its successor's permit is always the later one.
//
// Where there is no agent to refuse it, a late create is set aside: it holds nothing, and cannot
// start until there is room. It is not removed, because nothing on a container proves that
// nobody wants it. A user can copy its labels to one that is made directly on the engine.

// permitTimeout bounds taking a permit and reading the engine.
const permitTimeout = 20 * time.Second

// errOvertaken marks a create that made nothing, and has only to be placed again.
var errOvertaken = errors.New("the node has changed since it was chosen")

// A permit is one term's right to create on one node.
type permit struct {
	term context.Context
	// token asks the agent on its first call. It is empty if the node has none that gives permits.
	token func() (string, error)
}

// clearWay gets the claim its node's permit, and checks that the claim still stands.
func (c *Cluster) clearWay(term context.Context, claim *claim) error {
	l, a := c.ledger, claim.account
	l.mu.Lock()
	if a.permit == nil || a.permit.term != term {
		a.permit = &permit{term, sync.OnceValues(func() (string, error) { return c.takePermit(term, a.engine) })}
	}
	claim.permit = a.permit
	l.mu.Unlock()

	if _, err := claim.permit.token(); err != nil {
		l.dropPermit(claim)
		return fault.Also(fault.Unavailable("node %s: %v", a.engine.Name(), err), engine.ErrUnreachable)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	a.placedIn = term
	if claim.dropped || claim.unclaimed == a.unclaimed {
		return nil
	}
	a.edit().Remove(claim.holding)
	defer a.edit().Add(claim.holding)
	if !hasRoom(a.node, claim.holding) {
		return fault.Also(fault.Unavailable("another container took the room on node %s: try again", a.node.Name), errOvertaken)
	}
	return nil
}

func (c *Cluster) takePermit(term context.Context, e *engine.Engine) (string, error) {
	if c.config.Agents == nil || !hasAgent(e.ID) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(term, permitTimeout)
	defer cancel()
	ctx, stop := e.WhileHealthy(ctx)
	defer stop()
	token, err := c.config.Agents.TakePermit(ctx, e.ID, e.Status().Addr)
	if errors.Is(err, agent.ErrProtocol) {
		return "", nil
	} else if err == nil {
		err = e.Relist(ctx)
	}
	if err != nil {
		err = fmt.Errorf("cannot learn what became of the creates that it was sent earlier: %w", err)
		if term.Err() == nil {
			e.Failed(engine.Create, err)
		}
	}
	return token, err
}

// dropPermit has the next create on the claim's node take a new permit.
func (l *ledger) dropPermit(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.account.permit == c.permit {
		c.account.permit = nil
	}
}

// noteUnclaimed looks at a container that has turned up without a claim, before it is counted.
// The caller holds l.mu.
func (a *account) noteUnclaimed(arrived *engine.Container, holding *node.Container) {
	a.unclaimed++
	if a.placedIn != nil && a.placedIn.Err() == nil && arrived.Labels[label.SwarmID] != "" && !hasRoom(a.node, holding) {
		a.setAside[arrived.ID] = true
	}
}

// keepAside has a container that was set aside hold nothing, until it has been started.
// The caller holds l.mu.
func (a *account) keepAside(c *engine.Container, holding *node.Container) {
	if a.setAside[c.ID] && c.State.Status == container.StateCreated && !holding.Released {
		holding.Released = true
	} else {
		delete(a.setAside, c.ID)
	}
}

// admitLate gives a container that was set aside its room, or fails if there is none.
func (l *ledger) admitLate(c *engine.Container) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.accountOf(c)
	if err != nil || !a.setAside[c.ID] {
		return nil // the engine answers for one that has gone
	}
	holding := *a.held[c.ID]
	holding.Released = false
	if !hasRoom(a.node, &holding) {
		return fault.Conflict("container %s reached node %s after its room there had gone to another: "+
			"wait for room, or remove it and create it again", c.Name, a.node.Name)
	}
	delete(a.setAside, c.ID)
	a.edit().Remove(a.held[c.ID])
	a.edit().Add(&holding)
	a.held[c.ID] = &holding
	return nil
}

func hasRoom(n *node.Node, c *node.Container) bool {
	free, req := n.Free(), node.Request{Container: *c}
	return c.Resources.Memory <= max(free.Memory, 0) && c.Resources.NanoCPUs <= max(free.NanoCPUs, 0) &&
		len(n.TakenGPUs(c.GPUs)) == 0 && !slices.ContainsFunc(req.Bindings(), func(b node.Binding) bool { return !n.CanBind(b) })
}
