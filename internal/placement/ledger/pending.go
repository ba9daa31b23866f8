package cluster

import (
	"context"

	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// doubt keeps a claim until its engine has been asked what became of the call.
func (l *ledger) doubt(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.doubted = true
}

// dueDoubts returns the doubted claims whose engine has been well for a whole
// round. One that has just woken may still be working on the call.
func (l *ledger) dueDoubts() (due []*claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.claims {
		if !c.doubted || c.account.node.Health < 100 {
			c.answering = 0
		} else if c.answering++; c.answering > 1 {
			due = append(due, c)
		}
	}
	return due
}

// settle ends a doubt. A slow create may not be listed yet, so the next one of
// its name is sent to the same engine, which knows what it is working on.
func (l *ledger) settle(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.dropped {
		l.lastTried.Add(c.name, c.engine().ID)
	}
	l.withdraw(c)
}

// settleDoubts asks engines about the calls that they left unanswered. A
// container that was made after all takes over its claim when it is listed.
func (c *Cluster) settleDoubts(ctx context.Context) {
	_ = fanout.Each(c.ledger.dueDoubts(), roster.Concurrency, func(doubted *claim) error { // what fails stays in doubt
		err := doubted.engine().Relist(ctx)
		if err == nil {
			c.ledger.settle(doubted)
		}
		return err
	})
}
