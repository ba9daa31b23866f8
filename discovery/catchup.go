package discovery

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
)

// memberlist retells every member that it learns of a dozen times or more, even if it learnt of it from a list that
// all the others have, and it sends only about 100 rumours a second. After a burst of joins, other news therefore
// spreads slowly: for example a restarted member's denial of its own death. memberlist has no way to see or bound its
// queue of rumours. So a member infers a backlog from how fast the cluster grows, and meanwhile exchanges whole lists.
const (
	// joinsPerPace is how many joins memberlist can keep retelling, and joinBurst how many it can take at once.
	joinsPerPace = 8
	joinBurst    = 32

	// calmExchanges is how many exchanges in a row must bring no new member to end the catching up.
	calmExchanges = 3
)

// catchUp exchanges lists with members picked at random after each burst of joins, until ctx ends.
func (g *Gossip) catchUp(ctx context.Context) {
	joins := rate.NewLimiter(rate.Every(g.pace/joinsPerPace), joinBurst)
	var due <-chan time.Time // nil while caught up
	pause := g.pace          // the first exchange is early, for the sake of a member that has just restarted
	for known, remaining := 0, 0; ; {
		changed, size := g.roster.changes.Next(), g.roster.size()
		if size > known && !joins.AllowN(time.Now(), size-known) && size > smallCluster {
			remaining = calmExchanges
		}
		if known = size; due == nil && remaining > 0 {
			due = time.After(pause/2 + rand.N(pause))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-due:
			due, pause = nil, catchUpPause(g.pace, size)
			if learnt, err := g.learnFromAnyone(); learnt {
				remaining = calmExchanges
			} else if err == nil {
				remaining--
			}
		}
	}
}

// learnFromAnyone reports whether a member picked at random knew of members that this one did not.
func (g *Gossip) learnFromAnyone() (learnt bool, err error) {
	others := g.roster.livePeers(g.self.id)
	if len(others) == 0 {
		return false, nil
	}
	before := g.roster.size()
	err = exchange(g.list, others[rand.N(len(others))].Addr)
	return g.roster.size() > before, err
}
