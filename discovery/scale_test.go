package discovery

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// crowd starts a founder and then agents, size in all, at the same moment.
func (n *network) crowd(size int) []*running {
	n.t.Helper()
	members := []*running{n.start(managerAt(founderIP))}
	for i := 2; i <= size; i++ {
		members = append(members, n.start(agentAt(fmt.Sprint("10.0.0.", i), founderIP)))
	}
	return members
}

// allKnow is a check that is cheap enough for a large cluster.
func allKnow(size int, members ...*running) func() error {
	return func() error {
		for _, m := range members {
			if known := m.roster.size(); known != size {
				return fmt.Errorf("%s knows %d members, want %d", m.Addr(), known, size)
			}
		}
		return nil
	}
}

func (n *network) allDials() (sum int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, dials := range n.dials {
		sum += dials
	}
	return sum
}

func TestLargeClusterCatchesUpAfterABurstOfJoins(t *testing.T) {
	const size = 2 * smallCluster
	simulate(t, func(t *testing.T, n *network) {
		members := n.crowd(size)
		within(t, 15*time.Second, allKnow(size, members...))

		advance(15 * time.Second)
		before := n.allDials()
		advance(20 * time.Second)
		// Catching up would make 20 each. memberlist's own exchanges are 30 s apart or more.
		if dials := n.allDials() - before; dials > size {
			t.Errorf("a cluster at rest made %d exchanges", dials)
		}

		newcomer := n.start(agentAt("10.0.1.1", founderIP))
		synctest.Wait()
		must(t, allKnow(size+1, newcomer)())
		within(t, 5*time.Minute, allKnow(size+1, members...)) // a missed rumour waits for the periodic exchange

		n.partition(members[size/4:]...)
		within(t, 3*time.Minute, allKnow(size/4+1, members[:size/4]...))
	})
}

func TestSmallClusterMakesNoExtraExchanges(t *testing.T) {
	simulate(t, func(t *testing.T, n *network) {
		n.crowd(smallCluster)
		advance(25 * time.Second) // before the first of memberlist's own exchanges
		if dials := n.allDials(); dials != smallCluster-1 {
			t.Errorf("%d exchanges, want one for each of %d agents", dials, smallCluster-1)
		}
	})
}

func TestPausesGrowWithTheCluster(t *testing.T) {
	tests := []struct {
		members       int
		catchUp, fold time.Duration
	}{
		{3, time.Second, 50 * time.Millisecond},
		{500, 5 * time.Second, 50 * time.Millisecond},
		{10_000, 30 * time.Second, time.Second},
	}
	for _, tt := range tests {
		catchUp, fold := catchUpPause(time.Second, tt.members), scaledFold(time.Second/20, tt.members)
		if catchUp != tt.catchUp || fold != tt.fold {
			t.Errorf("%d members: pauses of %s and %s, want %s and %s", tt.members, catchUp, fold, tt.catchUp, tt.fold)
		}
	}
}

func TestListBudget(t *testing.T) {
	const waiting = 128 // memberlist refuses more
	for members, want := range map[int]time.Duration{
		3:      0,
		1000:   0,
		10_000: 4120 * time.Millisecond, // 25 at once, and then 25 a second
		50_000: 4120 * time.Millisecond,
	} {
		simulate(t, func(t *testing.T, _ *network) {
			budget, began := newListBudget(), time.Now()
			var lists sync.WaitGroup
			for range waiting {
				lists.Go(func() { budget.spend(members) })
			}
			lists.Wait()
			if took := time.Since(began).Round(time.Millisecond); took != want {
				t.Errorf("%d lists of %d members took %s, want %s", waiting, members, took, want)
			}
		})
	}
}
