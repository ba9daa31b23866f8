// Package queue orders the creates that wait for room.
//
// Each waiting create has a ticket, which is in line for every node that it could ever fit. On each node the
// earliest ticket goes first. A later one may pass only with room that the earlier ones do not need, so small
// requests cannot starve a large one. A create that does not wait is kept away only from the node that each ticket
// is nearest to fitting. Otherwise one large ticket could block the whole cluster.
//
// The package takes no locks. The lock that guards the nodes must also guard the Queue.
package queue

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// ErrFull refuses a ticket for which there is no place in the queue.
var ErrFull = errors.New("the queue is full")

// Queue holds the tickets that are waiting. The zero value has no room for any.
type Queue struct {
	Limit int

	issued  uint64
	tickets []*Ticket // in the order of issue
}

// Ticket is one create's place in the order, which it keeps from try to try.
type Ticket struct {
	Since, Until time.Time
	Wish

	number   uint64
	admitted bool // It has been in the queue, so Limit no longer applies to it.
	nearest  *node.Node
	called   chan struct{}
}

// Wish is what a ticket waits for.
type Wish struct {
	Request  *node.Request
	Prospect func(*node.Node) scheduler.Prospect
	// Declined has the names of the nodes that an extender refused. The ticket is not in line for them, but is called
	// to ask again when one of them changes and has room.
	Declined map[string]bool
	// Reason is why the last try failed.
	Reason string
}

// Called receives when the ticket's next try is likely to succeed.
func (t *Ticket) Called() <-chan struct{} { return t.called }

func (t *Ticket) prospect(n *node.Node) scheduler.Prospect {
	if t.Declined[n.Name] {
		return scheduler.Never
	}
	return t.Prospect(n)
}

// Issue returns a ticket that comes after all earlier ones. It does not wait in line until Join.
func (q *Queue) Issue(timeout time.Duration) *Ticket {
	q.issued++
	now := time.Now()
	return &Ticket{Since: now, Until: now.Add(timeout), number: q.issued, called: make(chan struct{}, 1)}
}

// Tickets returns those that wait, earliest first.
func (q *Queue) Tickets() []*Ticket { return q.tickets }

func (q *Queue) find(t *Ticket) (int, bool) {
	return slices.BinarySearchFunc(q.tickets, t, func(a, b *Ticket) int { return cmp.Compare(a.number, b.number) })
}

// Join puts t in line after a failed try, or updates its wish if it is in line already.
func (q *Queue) Join(t *Ticket, wish Wish, nodes []*node.Node) error {
	if i, waiting := q.find(t); !waiting {
		if !t.admitted && len(q.tickets) >= q.Limit {
			return ErrFull
		}
		q.tickets = slices.Insert(q.tickets, i, t)
	}
	t.Wish, t.admitted, t.nearest = wish, true, nil
	select {
	case <-t.called: // Discard a call from before the failed try. If it still applies, it is repeated below.
	default:
	}
	for _, n := range nodes {
		t.approach(n)
	}
	q.callAnywhere(nodes)
	return nil
}

// Leave takes t out of line, if it is in line. It does nothing for a nil ticket.
func (q *Queue) Leave(t *Ticket, nodes []*node.Node) {
	if t == nil {
		return
	}
	if i, waiting := q.find(t); waiting {
		q.tickets = slices.Delete(q.tickets, i, i+1)
		q.callAnywhere(nodes)
	}
}

// Changed calls the ticket, if any, for which a change to n has made room.
func (q *Queue) Changed(n *node.Node) {
	for _, t := range q.tickets {
		if t.Declined[n.Name] && t.Prospect(n) == scheduler.Now {
			t.call() // the change may be what the extender was waiting for
		}
		t.approach(n)
	}
	q.call(n)
}

func (q *Queue) callAnywhere(nodes []*node.Node) {
	least := leastOf(q.tickets)
	for _, n := range nodes {
		if least.fitsOn(n) { // This avoids walking a long queue for each full node.
			q.call(n)
		}
	}
}

// call wakes one ticket only. When that one leaves or joins again, the next is called.
func (q *Queue) call(n *node.Node) {
	if next, _ := lineUp(q.tickets, n); next != nil {
		next.call()
	}
}

func (t *Ticket) call() {
	select {
	case t.called <- struct{}{}:
	default:
	}
}

// lineUp goes through the tickets that are in line for n. It returns the first that may be placed there now. If
// there is none, it returns their total demand.
func lineUp(tickets []*Ticket, n *node.Node) (next *Ticket, ahead demand) {
	for _, t := range tickets {
		if ahead.blocks(t.Request, n) {
			continue // Otherwise a long line for GPUs would also hold all the memory.
		}
		switch prospect := t.prospect(n); {
		case prospect == scheduler.Now && ahead.leavesRoom(t.Request, n):
			return t, ahead
		case prospect != scheduler.Never:
			ahead.add(t.Request, n)
		}
	}
	return nil, ahead
}

// Precedence returns a requirement that keeps req from taking room that earlier tickets need. It does not apply if
// no ticket waits. Own is the request's ticket, or nil if it will not wait.
func (q *Queue) Precedence(req *node.Request, own *Ticket) (requirement node.Requirement, applies bool) {
	if len(q.tickets) == 0 {
		return requirement, false
	}
	requirement = node.Requirement{Unmet: "had room only for containers that are waiting (shoal.wait)", Transient: true}
	if own == nil {
		requirement.Met = q.besideNearest(req)
		return requirement, true
	}
	place, _ := q.find(own)
	requirement.Met = func(n *node.Node) bool {
		next, ahead := lineUp(q.tickets[:place], n)
		return next == nil && ahead.leavesRoom(req, n)
	}
	return requirement, true
}

func (q *Queue) besideNearest(req *node.Request) func(*node.Node) bool {
	due := map[*node.Node]demand{}
	for _, t := range q.tickets {
		if n := t.nearest; n != nil {
			sum := due[n]
			sum.add(t.Request, n)
			due[n] = sum
		}
	}
	return func(n *node.Node) bool { return due[n].leavesRoom(req, n) }
}
