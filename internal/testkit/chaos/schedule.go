package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Kind is a kind of fault.
type Kind string

// A cut takes a host off the network. A severed link separates just two hosts.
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

// A Fault is the record of a fault that was injected.
type Fault struct {
	Kind Kind
	Host string
	Peer string // at the other end of a severed link
	// It took hold between Began and Injected, and was undone by Ended.
	Began, Injected, Ended time.Duration
}

func (f Fault) String() string {
	return tidy(fmt.Sprintf("%s fault: %s %s %s until %s", stamp(f.Began), f.Kind, f.Host, f.Peer, stamp(f.Ended)))
}

// A plannedFault is a fault that is yet to be injected.
type plannedFault struct {
	kind      Kind
	at, lasts time.Duration
	// manager counts from the manager that is the primary when the fault begins, so 0 is the primary.
	manager, node int
}

// A scenario returns faults that belong together, timed from its own start.
type scenario func(random) []plannedFault

type random struct{ *rand.Rand }

// newRandom returns one of a seed's independent streams.
func newRandom(seed, stream uint64) random { return random{rand.New(rand.NewPCG(seed, stream))} }

func (r random) seconds(least, most float64) time.Duration {
	return time.Duration((least + r.Float64()*(most-least)) * float64(time.Second))
}

func pick[T any](r random, among []T) T { return among[r.IntN(len(among))] }

// single is a scenario of one fault. A fault of a manager hits the primary two times in three.
func single(kind Kind, least, most float64) scenario {
	return func(r random) []plannedFault {
		return []plannedFault{
			{kind: kind, lasts: r.seconds(least, most), manager: pick(r, []int{0, 0, 0, 0, 1, 2}), node: r.IntN(nodeCount)},
		}
	}
}

var managerFaults = []Kind{KillManager, PauseManager, CutManager}

// lostQuorum takes two managers out, for about as long as a lease.
func lostQuorum(r random) []plannedFault {
	first, lasts := r.IntN(managerCount), r.seconds(6, 16)
	return []plannedFault{
		{kind: pick(r, managerFaults), lasts: lasts, manager: first},
		{kind: pick(r, managerFaults), lasts: lasts, manager: (first + 1) % managerCount},
	}
}

// interruptedMove takes the primary out at about the time that it declares a node lost.
func interruptedMove(r random) []plannedFault {
	return []plannedFault{
		{kind: CutNode, lasts: r.seconds(22, 26), node: r.IntN(nodeCount)},
		{kind: pick(r, managerFaults), at: r.seconds(4, 6), lasts: r.seconds(4, 7)},
	}
}

// Lanes run side by side, so their faults overlap. Each plays its first scenario, then all of its
// scenarios in a shuffled order, again and again. The lengths lie on both sides of the times after
// which containers move: 6 s of a cut, 14 s for fenced ones, and 30 s for a host that answers.
var lanes = []struct {
	longestRest float64
	scenarios   []scenario
}{
	{10, []scenario{
		interruptedMove, single(CutNode, 1, 5), single(CutNode, 7, 13), single(CutNode, 16, 24),
		single(KillAgent, 33, 40), single(PauseEngine, 33, 40),
	}},
	{10, []scenario{
		single(KillAgent, 1, 8), single(PauseAgent, 2, 14), single(KillEngine, 1, 8),
		single(PauseEngine, 2, 12), single(SeverNode, 4, 18),
	}},
	{16, []scenario{
		single(SeverManagers, 2, 8), single(KillManager, 1, 8), single(PauseManager, 2, 10),
		single(CutManager, 3, 12), lostQuorum,
	}},
}

// plan returns the faults of a run, in order. A longer run begins as a shorter one does.
func plan(seed uint64, duration time.Duration) (planned []plannedFault) {
	for i, lane := range lanes {
		r := newRandom(seed, uint64(i))
		order := []int{0}
		for at := r.seconds(1, 3); at < duration; order = order[1:] {
			if len(order) == 0 {
				order = r.Perm(len(lane.scenarios))
			}
			end := at
			for _, b := range lane.scenarios[order[0]](r) {
				b.at += at
				end = max(end, b.at+b.lasts)
				if b.lasts = min(b.lasts, duration-b.at); b.lasts > 0 {
					planned = append(planned, b)
				}
			}
			at = end + r.seconds(2, lane.longestRest)
		}
	}
	slices.SortStableFunc(planned, func(a, b plannedFault) int { return cmp.Compare(a.at, b.at) })
	return planned
}
