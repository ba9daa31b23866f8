package placement

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// A create can be on its way to an engine when its primary is deposed, and arrive after the next primary has
// given the same room to another container. Two things keep it from overbooking the node.
//
// Before its first create on a node, a primary takes a permit from the agent, which from then on refuses the
// creates of all earlier primaries. The primary then lists the engine again. It verifies its term between
// taking a permit and using it, so its successor's permit is always the later one.
//
// Where there is no agent to refuse it, the ledger marks the container as late: it reserves nothing, and cannot
// start until there is room. It is not removed, because nothing on a container proves that nobody wants it. A
// user can copy a manager's labels to a container that is made directly on the engine.

// permitTimeout bounds taking a permit and listing the engine.
const permitTimeout = 20 * time.Second

// A permit is one term's right to create containers on one node.
type permit struct {
	term context.Context
	once sync.Once
	// token is empty if the node has no agent that gives permits.
	token string
	err   error
}

// permits has the latest permit for each node.
type permits struct {
	agents *agent.Client

	mu     sync.Mutex
	byNode map[string]*permit
}

// take returns the term's permit for e. The first create asks the agent, and those beside it wait for that.
func (ps *permits) take(term context.Context, e *view.Engine) (*permit, error) {
	ps.mu.Lock()
	p := ps.byNode[e.ID]
	if p == nil || p.term != term {
		p = &permit{term: term}
		ps.byNode[e.ID] = p
	}
	ps.mu.Unlock()

	if p.once.Do(func() { p.token, p.err = ps.ask(term, e) }); p.err != nil {
		ps.drop(e, p)
		return nil, fault.Also(fault.Unavailable("node %s: %v", e.Name(), p.err), engine.ErrUnreachable)
	}
	return p, nil
}

func (ps *permits) ask(term context.Context, e *view.Engine) (token string, err error) {
	if ps.agents == nil || !view.HasAgent(e.ID) {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(term, permitTimeout)
	defer cancel()
	ctx, stop := e.WhileHealthy(ctx)
	defer stop()
	token, err = ps.agents.TakePermit(ctx, e.ID, e.Status().Addr)
	if errors.Is(err, agent.ErrProtocol) { // The agent is of an earlier release.
		return "", nil
	} else if err == nil {
		err = e.Mirror.Relist(ctx)
	}
	if err != nil {
		err = fmt.Errorf("cannot learn what became of the creates that it was sent earlier: %w", err)
		if term.Err() == nil {
			e.Breaker.Failed(view.Create, err)
		}
	}
	return token, err
}

// drop has the next create on e take a new permit, unless another create has taken one already.
func (ps *permits) drop(e *view.Engine, p *permit) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byNode[e.ID] == p {
		delete(ps.byNode, e.ID)
	}
}
