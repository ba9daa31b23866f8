package pace

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestBroadcastWakesEveryWaiterOnceItsConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes Broadcast
		var ready atomic.Bool
		changes.Announce() // nobody waits yet
		results := make(chan error, 2)
		for range cap(results) {
			go func() { results <- changes.Await(t.Context(), ready.Load) }()
		}
		for _, want := range []int{0, cap(results)} {
			synctest.Wait()
			ready.Store(want > 0)
			changes.Announce()
			synctest.Wait()
			if len(results) != want {
				t.Fatalf("%d waiters returned, want %d", len(results), want)
			}
		}
		if err := errors.Join(<-results, <-results); err != nil {
			t.Error(err)
		}
	})
}

func TestAwaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := new(Broadcast).Await(ctx, func() bool {
		cancel()
		return false
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}
