package discovery

import "math/rand/v2"

// Every attempt to rejoin may trade the whole list of members, so members
// share the work: the more there are, the less often each one tries. Rates are
// in attempts a round, and a round takes about one Pace.
const (
	// groupRate is what a group that misses its manager makes between them.
	groupRate = 4.0

	// calmFactor slows the search for members that are probably just gone.
	calmFactor = 1.0 / 15

	// A member that has never met another cannot know how many wait with it. It
	// tries every round for eagerRounds, and then slows down to waitingRate.
	eagerRounds = 30
	waitingRate = 0.1

	// tcpGossipRate is what a whole cluster makes when UDP is blocked.
	tcpGossipRate = 64.0
)

// situation is what a member knows when it decides how hard to look for others.
type situation struct {
	round      int // counted from 1
	live, lost int // live includes the member itself
	hasManager bool
}

// adrift reports whether the member is of no use until it finds someone.
func (s situation) adrift() bool { return !s.hasManager || s.live <= 1 }

// anchorRate is for seeds and managers. The whole cluster may be after these
// few, even where its members cannot see each other.
func (s situation) anchorRate() float64 {
	if s.live+s.lost <= 1 {
		return min(1, max(waitingRate, eagerRounds/float64(s.round)))
	}
	return s.sharedBy(s.live + s.lost)
}

// agentRate is for lost agents, of which each attempt picks at random.
func (s situation) agentRate() float64 { return s.sharedBy(s.live) }

func (s situation) sharedBy(members int) float64 {
	rate := min(1, groupRate/float64(members))
	if s.adrift() {
		return rate
	}
	return rate * calmFactor
}

// allowance turns a rate into turns. Unlike dice it bounds the wait, and its
// random start keeps members from taking their turns together.
type allowance float64

func newAllowance() allowance { return allowance(rand.Float64()) }

func (a *allowance) due(rate float64) bool {
	if *a += allowance(rate); *a < 1 {
		return false
	}
	*a--
	return true
}
