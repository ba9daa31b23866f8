package discovery

import (
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
)

// Every attempt to rejoin may send the whole list of members, so members
// share the work: the more there are, the less often each one tries. Rates are
// in attempts a round, and a round takes about one Pace.
const (
	// groupRate is the rate of attempts of a whole group that has lost its manager.
	groupRate = 4.0

	// calmFactor slows the search for members that are probably just gone.
	calmFactor = 1.0 / 15

	// A member that has never met another cannot know how many wait with it. It
	// tries every round for eagerRounds, and then slows down to waitingRate.
	eagerRounds = 30
	waitingRate = 0.1

	// tcpGossipRate is the rate of exchanges in a whole cluster whose UDP is blocked.
	tcpGossipRate = 64.0
)

// situation is what a member knows when it decides how hard to look for others.
type situation struct {
	round      int // counted from 1
	live, lost int // live includes the member itself
	hasManager bool
}

// managerRate is for seeds and managers. The whole cluster may be looking for these
// few, so the rate is shared with the lost members too.
func (s situation) managerRate() float64 {
	if s.live+s.lost <= 1 {
		return min(1, max(waitingRate, eagerRounds/float64(s.round)))
	}
	return s.sharedBy(s.live + s.lost)
}

// agentRate is for lost agents, of which each attempt picks at random.
func (s situation) agentRate() float64 { return s.sharedBy(s.live) }

func (s situation) sharedBy(members int) float64 {
	share := min(1, groupRate/float64(members))
	if !s.hasManager || s.live <= 1 { // the member is of no use until it finds someone
		return share
	}
	return share * calmFactor
}

// allowance turns a rate into turns. Unlike a random draw it bounds the wait, and its
// random start keeps members from taking their turns together.
type allowance float64

func newAllowance() allowance { return allowance(rand.Float64()) }

func (a *allowance) due(perRound float64) bool {
	if *a += allowance(perRound); *a < 1 {
		return false
	}
	*a--
	return true
}

// What changes with the number of members, beyond what memberlist scales by
// itself. docs/gossip.md has the arithmetic.
const (
	// smallCluster is the size up to which nothing changes.
	smallCluster = 32

	// listedPerSecond bounds the entries that a member sends in lists, to half of a gigabit link.
	listedPerSecond = 250_000

	// maxListCharge keeps the last of the 128 exchanges that memberlist lets
	// wait well within the ten seconds that it gives them.
	maxListCharge = 10_000
)

// catchUpPause grows with the list, so that catching up costs a member about
// 50 kB/s, until it reaches a small cluster's regular pause.
func catchUpPause(pace time.Duration, members int) time.Duration {
	return pace * time.Duration(min(max(1, members/100), 30))
}

// scaledFold grows with the roster, so that reading all of it after each change costs about the same at any size.
func scaledFold(fold time.Duration, members int) time.Duration {
	return fold * time.Duration(max(1, members/500))
}

// listBudget keeps a storm of joins from taking all of a seed's link and CPU.
type listBudget struct{ entries *rate.Limiter }

func newListBudget() listBudget {
	return listBudget{rate.NewLimiter(listedPerSecond, listedPerSecond)}
}

// spend waits until a list of so many members may be sent.
func (b listBudget) spend(members int) {
	time.Sleep(b.entries.ReserveN(time.Now(), min(members, maxListCharge)).Delay())
}
