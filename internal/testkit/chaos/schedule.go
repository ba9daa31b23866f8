package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Kind is a way to hurt a cluster.
type Kind string

// A cut takes a host off the network. A severed link parts just two hosts.
const (
	KillManager   Kind = "kill manager"
	PauseManager  Kind = "pause manager"
	CutManager    Kind = "cut manager"
	SeverManagers Kind = "sever managers"
	SeverNode     Kind = "sever manager from node"
	KillAgent     Kind = "kill agent"
	PauseAgent    Kind = "pause agent"
	KillEngine    Kind = "kill engine"
	PauseEngine   Kind = "pause engine"
	CutNode       Kind = "cut node"
)

// A Fault is a blow as it fell.
type Fault struct {
	Kind Kind
	Host string
	Peer string // at the other end of a severed link
	// It took hold between Began and Struck, and was undone by Ended.
	Began, Struck, Ended time.Duration
}

func (f Fault) String() string {
	return tidy(fmt.Sprintf("%s fault: %s %s %s until %s", stamp(f.Began), f.Kind, f.Host, f.Peer, stamp(f.Ended)))
}

// A blow is a fault as it is planned.
type blow struct {
	kind      Kind
	at, lasts time.Duration
	// Manager counts from whichever is the primary when the blow falls, so 0 is the primary.
	manager, node int
}

// A scene returns blows that belong together, timed from its own start.
type scene func(dice) []blow

type dice struct{ *rand.Rand }

// newDice returns one of a seed's independent streams.
func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) seconds(least, most float64) time.Duration {
	return time.Duration((least + d.Float64()*(most-least)) * float64(time.Second))
}

func pick[T any](d dice, among []T) T { return among[d.IntN(len(among))] }

// single is a scene of one blow. If that is for a manager, it is for the primary two times in three.
func single(kind Kind, least, most float64) scene {
	return func(d dice) []blow {
		return []blow{
			{kind: kind, lasts: d.seconds(least, most), manager: pick(d, []int{0, 0, 0, 0, 1, 2}), node: d.IntN(nodeCount)},
		}
	}
}

var managerFaults = []Kind{KillManager, PauseManager, CutManager}

// lostQuorum takes two managers out, for about as long as a lease.
func lostQuorum(d dice) []blow {
	first, lasts := d.IntN(managerCount), d.seconds(6, 16)
	return []blow{
		{kind: pick(d, managerFaults), lasts: lasts, manager: first},
		{kind: pick(d, managerFaults), lasts: lasts, manager: (first + 1) % managerCount},
	}
}

// interruptedMove takes the primary out at about the time that it gives a node up.
func interruptedMove(d dice) []blow {
	return []blow{
		{kind: CutNode, lasts: d.seconds(22, 26), node: d.IntN(nodeCount)},
		{kind: pick(d, managerFaults), at: d.seconds(4, 6), lasts: d.seconds(4, 7)},
	}
}

// Lanes run side by side, so their faults overlap. Each plays its first scene, then all of its
// scenes in a shuffled order, again and again. The lengths lie on both sides of the times after
// which containers move: 6 s of a cut, 14 s for fenced ones, and 30 s for a host that answers.
var lanes = []struct {
	longestRest float64
	scenes      []scene
}{
	{10, []scene{
		interruptedMove, single(CutNode, 1, 5), single(CutNode, 7, 13), single(CutNode, 16, 24),
		single(KillAgent, 33, 40), single(PauseEngine, 33, 40),
	}},
	{10, []scene{
		single(KillAgent, 1, 8), single(PauseAgent, 2, 14), single(KillEngine, 1, 8),
		single(PauseEngine, 2, 12), single(SeverNode, 4, 18),
	}},
	{16, []scene{
		single(SeverManagers, 2, 8), single(KillManager, 1, 8), single(PauseManager, 2, 10),
		single(CutManager, 3, 12), lostQuorum,
	}},
}

// plan returns the blows of a run, in order. A longer run begins as a shorter one does.
func plan(seed uint64, duration time.Duration) (blows []blow) {
	for i, lane := range lanes {
		d := newDice(seed, uint64(i))
		deck := []int{0}
		for at := d.seconds(1, 3); at < duration; deck = deck[1:] {
			if len(deck) == 0 {
				deck = d.Perm(len(lane.scenes))
			}
			end := at
			for _, b := range lane.scenes[deck[0]](d) {
				b.at += at
				end = max(end, b.at+b.lasts)
				if b.lasts = min(b.lasts, duration-b.at); b.lasts > 0 {
					blows = append(blows, b)
				}
			}
			at = end + d.seconds(2, lane.longestRest)
		}
	}
	slices.SortStableFunc(blows, func(a, b blow) int { return cmp.Compare(a.at, b.at) })
	return blows
}
