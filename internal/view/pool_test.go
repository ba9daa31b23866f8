package view

import (
	"testing"
	"testing/synctest"
	"time"
)

func poolOf(engines int64, policy Policy) *Pool {
	p := NewPool(policy)
	p.running.Store(engines)
	return p
}

func TestListingsThinOutAsTheClusterGrowsUnlessTheirPauseIsSet(t *testing.T) {
	for _, tc := range []struct {
		engines   int64
		policy    Policy
		low, high time.Duration
	}{
		{3, Policy{}, 30 * time.Second, 61 * time.Second},
		{150, Policy{}, 30 * time.Second, 61 * time.Second},
		{1000, Policy{}, 200 * time.Second, 401 * time.Second},
		{10_000, Policy{}, 10 * time.Minute, 1201 * time.Second},
		{10_000, Policy{RelistMin: time.Second, RelistMax: 2 * time.Second}, time.Second, 2 * time.Second},
	} {
		p := poolOf(tc.engines, tc.policy)
		for range 100 {
			if got := p.relistInterval(); got < tc.low || got > tc.high {
				t.Fatalf("%d engines: a pause of %s, want %s to %s", tc.engines, got, tc.low, tc.high)
			}
		}
	}
}

func TestALargeClusterWakesTheManagerForManyCallsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(1000, Policy{})
		for range 1000 {
			time.Sleep(7 * time.Millisecond)
			for call, pause := range map[string]time.Duration{
				"ping": p.nextProbe(), "first listing": p.firstRelist(), "listing": p.relistInterval(),
			} {
				if due := time.Since(p.began) + pause; due%time.Second != 0 || pause < 25*time.Second {
					t.Fatalf("a %s is due at %s, in %s; want a whole second, in 25s or more", call, due, pause)
				}
			}
		}
	})
}

func TestTheBeatBarelyDelaysASmallCluster(t *testing.T) {
	if got := poolOf(3, Policy{}).onBeat(time.Second); got < time.Second || got > time.Second+6*time.Millisecond {
		t.Errorf("a pause of 1s takes %s", got)
	}
}

func TestIdleConnectionsLeaveOpenFilesForClients(t *testing.T) {
	for _, tc := range []struct{ engines, openFiles, want int }{
		{3, 1 << 20, 1027}, {10_000, 1 << 20, 11_024}, {10_000, 20_000, 6000}, {1000, 1024, 64},
	} {
		if got := idleLimit(tc.engines, tc.openFiles); got != tc.want {
			t.Errorf("%d engines and %d files: %d idle connections, want %d", tc.engines, tc.openFiles, got, tc.want)
		}
	}
}
