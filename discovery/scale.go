package discovery

import (
	"time"

	"golang.org/x/time/rate"
)

// What changes with the number of members, beyond what memberlist scales by
// itself. docs/gossip.md has the arithmetic.
const (
	// smallCluster is the size up to which nothing does.
	smallCluster = 32

	// maxRumours can each be told once in two rounds of gossip.
	maxRumours = 32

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

// scaledFold keeps the cost of reading the whole roster after each change level.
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
