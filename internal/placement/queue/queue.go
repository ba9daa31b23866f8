// Package queue orders the creates that wait for room.
//
// A ticket is in line for every node that it could ever fit. On each node the earliest
// goes first, and a later one may pass only with room that those before it do not need,
// so a large request is not starved by small ones. A create that does not wait is kept
// only from the node that each ticket is nearest to fitting: otherwise one large ticket
// could close the whole cluster.
//
// The package takes no locks. Whoever guards the nodes guards the Queue.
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
	admitted bool // it has had a place, and is not refused one again
	nearest  *node.Node
	called   chan struct{}
}

// Wish is what a ticket waits for.
type Wish struct {
	Request  *node.Request
	Prospect func(*node.Node) scheduler.Prospect
	// Declined has the names of the nodes that an extender refused. The ticket is out of
	// line for each, and is called to ask again when one that has room changes.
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

// Issue returns a ticket that comes after all before it. It is in no line yet.
func (q *Queue) Issue(patience time.Duration) *Ticket {
	q.issued++
	now := time.Now()
	return &Ticket{Since: now, Until: now.Add(patience), number: q.issued, called: make(chan struct{}, 1)}
}

// Tickets returns those that wait, earliest first.
func (q *Queue) Tickets() []*Ticket { return q.tickets }

func (q *Queue) find(t *Ticket) (int, bool) {
	return slices.BinarySearchFunc(q.tickets, t, func(a, b *Ticket) int { return cmp.Compare(a.number, b.number) })
}

// Join puts t in line after a try that failed, or renews its wish.
func (q *Queue) Join(t *Ticket, wish Wish, nodes []*node.Node) error {
	if i, waiting := q.find(t); !waiting {
		if !t.admitted && len(q.tickets) >= q.Limit {
			return ErrFull
		}
		q.tickets = slices.Insert(q.tickets, i, t)
	}
	t.Wish, t.admitted, t.nearest = wish, true, nil
	select {
	case <-t.called: // answered by the try that has just failed, or else made again below
	default:
	}
	for _, n := range nodes {
		t.approach(n)
	}
	q.callAnywhere(nodes)
	return nil
}

// Leave takes t out of line, if it is in. It may be nil.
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
		if least.fitsOn(n) { // which spares a long queue a walk for each full node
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

// lineUp goes through the tickets that are in line for n. It returns the first that may
// be placed there now or, if there is none, what they need between them.
func lineUp(tickets []*Ticket, n *node.Node) (next *Ticket, ahead demand) {
	for _, t := range tickets {
		if ahead.blocks(t.Request, n) {
			continue // or a long line for GPUs would hold all the memory too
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

// Precedence returns the requirement that keeps req from room that is due to others, if
// any wait. Its ticket is nil if it will not wait.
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
