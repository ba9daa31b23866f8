package integration

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// These tests count what the whole process holds, so they do not run beside others.

func descriptors(t *testing.T) int {
	t.Helper()
	open, err := os.ReadDir("/proc/self/fd")
	rig.Check(t, err)
	return len(open)
}

func TestAbandonedCallsLeaveNothingBehind(t *testing.T) {
	skipIfShort(t)
	// The slack is for a few idle connections, and below one leak for each call of a kind.
	const slack = 25
	calls := scaled(500)
	c := rig.NewGossipCluster(t, 1)
	n1 := c.Engines[0]
	c.Run("--name quiet")
	await.Equal(t, "streams at the engine", 1, n1.OpenStreams)
	goroutines, files := runtime.NumGoroutine(), descriptors(t)

	for range 10 * calls {
		c.Inspect("quiet")
	}
	for range calls {
		c.Open("GET /events").Close()
		c.Open("GET /containers/quiet/logs?follow=1&stdout=1").Close()
		c.Open("GET /containers/quiet/stats").Close()
		c.Open("POST /containers/quiet/wait").Close()
	}

	await.Equal(t, "streams at the engine", 1, n1.OpenStreams)
	await.NoError(t, func() error {
		if g, f := runtime.NumGoroutine(), descriptors(t); g > goroutines+slack || f > files+slack {
			return fmt.Errorf("goroutines went from %d to %d, and descriptors from %d to %d", goroutines, g, files, f)
		}
		return nil
	})
}

func TestStoppedManagerLeavesNothingBehind(t *testing.T) {
	skipIfShort(t)
	earlier := goleak.IgnoreCurrent()
	t.Run("a cluster with streams open", func(t *testing.T) {
		c := rig.NewGossipCluster(t, 2)
		c.Run("--name quiet")
		c.Events()
		c.Open("GET /containers/quiet/logs?follow=1&stdout=1")
		c.Hijack(rig.WithUpgrade, "POST /containers/quiet/attach?stream=1&stdout=1")
		c.Stop()
	})
	await.NoError(t, func() error { return goleak.Find(earlier) })
}
