package ledger

import (
	"errors"
	"slices"
	"strconv"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Order asks for a node for one container.
type Order struct {
	node.Request
	Scheduler *scheduler.Scheduler
	// Advice and DryRun are as in [scheduler.Query].
	Advice *extender.Advice
	DryRun bool
	// Ticket is the create's place in the queue. It is nil unless the create may wait.
	Ticket *queue.Ticket
	// Original, if set, is a container that this one does not compete with for room.
	Original Original
	// SuggestedName is used if the request has no name. If it is taken, a number is added to it.
	SuggestedName string
	// KeptName, if set, is the claim by which an earlier try has kept the name for this one.
	KeptName *Claim
	// ImpliedGPUs, if set, returns the GPUs that a node's engine would give the container unasked.
	ImpliedGPUs func(nodeID string) node.GPUs
}

// Original is the container that a new one stands in for.
type Original struct {
	Ref
	// SwarmID is set if the new container is its replacement, and so gets its name too.
	SwarmID string
}

// Choice is the outcome of an order. A refused order has a Request too, and may have a Decision.
type Choice struct {
	// Request is what the scheduler was asked, without the requirement that keeps room for waiting creates.
	Request  *node.Request
	Decision *scheduler.Decision
	// Claim is nil after Preview.
	Claim *Claim
}

// IsRefusal reports whether err says that no node fits.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*scheduler.FitError](err)
	return refused
}

// Place chooses a node, and claims the container's name and room there. After
// [scheduler.ErrMustConsult], consult the order's Advice, and call Place again.
func (l *Ledger) Place(order Order) (Choice, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if order.KeptName != nil {
		l.drop(order.KeptName)
	}
	if order.Name == "" {
		// Engines would make up names without regard to each other. A large cluster has more containers than
		// there are suggestions. The number is not random, so that the name is still the same after extenders
		// have been asked about it.
		order.Name = order.SuggestedName
		for i := 1; l.inUse(order.Name); i++ {
			order.Name = order.SuggestedName + strconv.Itoa(i)
		}
	} else if err := l.checkName(order.Name, order.Original); err != nil {
		return Choice{}, err
	}
	choice, err := l.decideAfterLastTry(order)
	if err != nil {
		return choice, err
	}
	l.lastTried.Remove(order.Name)
	a, reservation := l.accounts[choice.Decision.Node.ID], new(choice.Decision.Container)
	if order.ImpliedGPUs != nil {
		reservation.GPUs = order.ImpliedGPUs(a.node.ID)
	}
	swarmID := order.Labels[label.SwarmID]
	choice.Claim = l.open(&Claim{account: a, name: order.Name, owner: swarmID, reservation: reservation})
	l.queue.Leave(order.Ticket, l.fleet.Nodes())
	return choice, nil
}

// Preview chooses a node as Place would. It claims nothing, and does not check the name.
func (l *Ledger) Preview(order Order) (Choice, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.decide(order)
}

// decideAfterLastTry sends a name back to the node that never answered a create of it, if that node still fits,
// however it ranks. [Ledger.Resolve] has the reason. The caller holds l.mu.
func (l *Ledger) decideAfterLastTry(order Order) (Choice, error) {
	if nodeID, unanswered := l.lastTried.Peek(order.Name); unanswered {
		again := order
		again.Requirements = append(slices.Clip(order.Requirements), node.Requirement{
			Unmet: "had not been tried for this name before",
			Met:   func(n *node.Node) bool { return n.ID == nodeID && !n.Failing },
		})
		if choice, err := l.decide(again); !IsRefusal(err) {
			choice.Request = new(order.Request)
			return choice, err
		}
	}
	return l.decide(order)
}

// decide asks the scheduler, as if the containers that are being replaced were gone already.
// The caller holds l.mu.
func (l *Ledger) decide(order Order) (choice Choice, err error) {
	choice.Request = new(order.Request)
	req, outgoing := order.Request, l.outgoing(order)
	req.Requirements = slices.Concat(req.Requirements, l.precedence(choice.Request, order.Ticket, outgoing))
	for _, old := range outgoing {
		if a, reservation, err := l.find(old); err == nil {
			a.edit().Remove(reservation)
			defer func() { a.edit().Add(reservation) }()
		}
	}

	query := scheduler.Query{Request: &req, Fleet: &l.fleet, Advice: order.Advice, DryRun: order.DryRun}
	choice.Decision, err = order.Scheduler.Decide(query)
	if IsRefusal(err) && onlyFailingNodesSuit(l.fleet.Nodes(), order.Scheduler, choice.Request) {
		req.AllowFailing, choice.Request.AllowFailing = true, true
		choice.Decision, err = order.Scheduler.Decide(query)
	}
	if err != nil {
		err = fault.Also(err, errdefs.ErrUnavailable)
	}
	return choice, err
}

// onlyFailingNodesSuit reports whether a request has nowhere else to go, however long it waits. It is
// not enough that the other nodes are full: a failing node would then take every job in the queue.
func onlyFailingNodesSuit(nodes []*node.Node, s *scheduler.Scheduler, req *node.Request) bool {
	if !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Failing }) {
		return false
	}
	prospect := s.Prospects(req)
	return !slices.ContainsFunc(nodes, func(n *node.Node) bool {
		return !n.Failing && n.Health > 0 && !n.Cordoned && prospect(n) != scheduler.Never
	})
}

// NodeRef names a node, which the ledger may not have heard of yet.
type NodeRef struct{ ID, Name string }

// Allowed returns the IDs of those nodes that a request's hard expressions and dependencies allow.
// Unlike a placement, the answer does not depend on load or health.
func (l *Ledger) Allowed(req *node.Request, nodes []NodeRef) map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	allowed := map[string]bool{}
	for _, ref := range nodes {
		var n *node.Node
		if a := l.accounts[ref.ID]; a != nil && a.node.Name != "" {
			n = a.node
		} else {
			n = &node.Node{ID: ref.ID, Name: ref.Name}
		}
		if n.Name != "" && Allows(req, n) {
			allowed[ref.ID] = true
		}
	}
	return allowed
}

// Allows reports whether n meets a request's hard expressions, and has the containers that it depends on.
func Allows(req *node.Request, n *node.Node) bool {
	breaks := func(expressions []node.Expression, meets func(node.Expression) bool) bool {
		return slices.ContainsFunc(expressions, func(e node.Expression) bool { return !e.Soft() && !meets(e) })
	}
	return !breaks(req.Constraints, n.MeetsConstraint) && !breaks(req.Affinities, n.MeetsAffinity) &&
		!breaks(req.Whitelists, n.MeetsWhitelist) &&
		!slices.ContainsFunc(req.Dependencies, func(d node.Dependency) bool { return !n.Holds(d) })
}
