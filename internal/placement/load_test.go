package placement

import (
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoal-cluster/shoal/internal/view"
)

func TestRefreshIsPacedByTheSizeOfTheCluster(t *testing.T) {
	// Go 1.26 crashes under -race if two threads fire a bubble's timers.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	pool := view.NewPool(view.Policy{})
	defer pool.Close()
	// In 90 seconds, with a call every two: at each call, every 10 seconds, and every 50.
	for nodes, want := range map[int]int{3: 45, 200: 9, 1000: 2} {
		engines := new(view.Roster)
		for i := range nodes {
			engines.Add(pool.New(strconv.Itoa(i), "", "", nil))
		}
		synctest.Test(t, func(t *testing.T) {
			m, rounds := NewLoadMeter(nil, engines, nil), map[time.Time]bool{}
			go m.Run(t.Context())
			for range 45 {
				m.Refresh(t.Context())
				<-time.After(2 * time.Second)
				rounds[m.began] = true
			}
			if len(rounds) != want {
				t.Errorf("%d nodes were measured %d times, want %d", nodes, len(rounds), want)
			}
			asked := time.Now()
			if m.Measure(t.Context()); !m.began.Equal(asked) {
				t.Errorf("with %d nodes, a client got no new readings", nodes)
			}
		})
	}
}
