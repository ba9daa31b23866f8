package ledger

import (
	"time"

	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Issue returns a ticket that comes after all earlier ones, or nil for a create that does not wait.
func (l *Ledger) Issue(wait time.Duration) *queue.Ticket {
	if wait == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.Issue(wait)
}

// Enqueue puts a ticket in the queue after a refusal. It fails with [queue.ErrFull].
func (l *Ledger) Enqueue(t *queue.Ticket, wish queue.Wish) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.Join(t, wish, l.fleet.Nodes())
}

// Dequeue takes a ticket out of the queue, if it is in. The ticket may be nil.
func (l *Ledger) Dequeue(t *queue.Ticket) {
	if t == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue.Leave(t, l.fleet.Nodes())
}

// Waiting returns copies of the tickets in the queue, earliest first.
func (l *Ledger) Waiting() (tickets []queue.Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.queue.Tickets() {
		tickets = append(tickets, *t)
	}
	return tickets
}

// Possible returns the ID of a node that a request could fit some day, and a healthy one if there is any.
// It returns "" if the request would fit on none even if all were empty.
func (l *Ledger) Possible(prospect func(*node.Node) scheduler.Prospect) (nodeID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.fleet.Nodes() {
		if len(n.Platforms) > 0 && prospect(n) != scheduler.Never {
			if nodeID = n.ID; n.Health > 0 {
				break
			}
		}
	}
	return nodeID
}

// Emptied returns copies of the wanted nodes, as they would be if they were healthy and had no containers.
func (l *Ledger) Emptied(wanted func(*node.Node) bool) (emptied []*node.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.fleet.Nodes() {
		if wanted(n) {
			emptied = append(emptied, new(n.AtBest()))
		}
	}
	return emptied
}

// precedence returns the requirement that keeps a request from the room that is due to earlier creates in
// the queue. Those cannot have the room of outgoing containers, so the nodes of such containers are
// judged now, before decide takes the containers off them. The caller holds l.mu.
func (l *Ledger) precedence(req *node.Request, ticket *queue.Ticket, outgoing []Ref) []node.Requirement {
	requirement, applies := l.queue.Precedence(req, ticket)
	if !applies {
		return nil
	}
	met, judged := requirement.Met, map[*node.Node]bool{}
	for _, old := range outgoing {
		if a, reservation, err := l.find(old); err == nil {
			judged[a.node] = judged[a.node] || met(a.node) || inherits(req, reservation, a.node)
		}
	}
	requirement.Met = func(n *node.Node) bool {
		if verdict, known := judged[n]; known {
			return verdict
		}
		return met(n)
	}
	return []node.Requirement{requirement}
}

// inherits reports whether req replaces old, and needs no more of n than old has reserved.
func inherits(req *node.Request, old *node.Container, n *node.Node) bool {
	return !old.Released && slotOf(req.Labels) == slotOf(old.Labels) && req.GPUs.On(n) <= old.GPUs.On(n) &&
		req.Resources.Memory <= old.Resources.Memory && req.Resources.NanoCPUs <= old.Resources.NanoCPUs
}
