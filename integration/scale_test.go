package integration

import (
	"fmt"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// These tests keep the CPUs busy, so they do not run beside others.

// crowd spreads containers and images evenly over the engines.
func crowd(t *testing.T, engines []*rig.Engine, containers, images int) {
	t.Helper()
	for i := range images {
		engines[i%len(engines)].PreloadImages(fmt.Sprint("ballast:", i))
	}
	for i := range containers {
		rig.Check(t, engines[i%len(engines)].Preload(simengine.Container{}))
	}
}

func TestCreatesInACrowdedClusterPassAStalledPull(t *testing.T) {
	skipIfShort(t)
	hub := simengine.NewRegistry("slow")
	resume := hub.Stall("slow")
	defer resume()
	engines := rig.NewEngines(t, 10, simengine.Options{Registry: hub})
	crowd(t, engines, scaled(17_000), scaled(9_000))
	c := rig.Manage(t, engines, noRelist...)

	pull := rig.InBackground(t, func() error {
		_, err := c.Pull("slow", image.PullOptions{})
		return err
	})
	await.Equal(t, "downloads", 1, hub.Downloads)

	requests := func(e *rig.Engine) int { return e.Requests() - e.Requests("GET /_ping") }
	before := sum(engines, requests)
	answers := rig.AtOnce(50, func(int) rig.Answer { return c.TryCreate("") })
	equal(t, "statuses", statuses(answers), map[int]int{201: 50})
	// The create itself, and a list and an inspect of the new container, for it and for its event.
	if made := sum(engines, requests) - before; made > 50*5 {
		t.Errorf("50 creates took %d requests", made)
	}

	resume()
	rig.Check(t, pull())
}

func TestIdleCostGrowsNoWorseThanLinearly(t *testing.T) {
	skipIfShort(t)
	// A round is /info and four lists. Pings come on top, every two seconds on average,
	// and so does the rest of a round that had begun before the count.
	const mostPerRound = 5 + 3 + 4
	for _, nodes := range []int{scaled(50), scaled(250), scaled(1000)} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			engines := rig.NewEngines(t, nodes, simengine.Options{})
			crowd(t, engines, scaled(1000), 0)
			rig.Manage(t, engines, "--engine-refresh-min-interval", "2s", "--engine-refresh-max-interval", "3s")
			requests := func(e *rig.Engine) int { return e.Requests() }
			rounds := func(e *rig.Engine) int { return e.Requests("GET /info") }

			requestsBefore, roundsBefore := sum(engines, requests), sum(engines, rounds)
			await.Equal(t, "a round has passed", true, func() bool { return sum(engines, rounds) >= roundsBefore+nodes })
			made, passed := sum(engines, requests)-requestsBefore, sum(engines, rounds)-roundsBefore
			if made > passed*mostPerRound {
				t.Errorf("%d requests in %d rounds, want at most %d a round", made, passed, mostPerRound)
			}
			await.Equal(t, "open streams", nodes, func() int { return sum(engines, (*rig.Engine).OpenStreams) })
		})
	}
}
