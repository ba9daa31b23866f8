package fanout_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

func TestResultsAreInTheItemsOrderWhicheverFinishesFirst(t *testing.T) {
	turns := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	close(turns[3])
	got, err := fanout.Map([]int{0, 1, 2}, 3, func(i int) (int, error) {
		defer close(turns[i])
		<-turns[i+1]
		return 10 * i, nil
	})
	if diff := cmp.Diff([]int{0, 10, 20}, got); diff != "" || err != nil {
		t.Errorf("error %v, results (-want +got):\n%s", err, diff)
	}
}

func TestFailuresStopNothingAndNoneIsLost(t *testing.T) {
	failures := map[string]error{"a": errors.New("a failed"), "c": errors.New("c failed")}
	do := func(item string) (string, error) { return item, failures[item] }
	got, err := fanout.Map([]string{"a", "b", "c", "d"}, 1, do)
	if diff := cmp.Diff([]string{"a", "b", "c", "d"}, got); diff != "" {
		t.Errorf("results (-want +got):\n%s", diff)
	}
	for _, failure := range failures {
		if !errors.Is(err, failure) {
			t.Errorf("%q is missing from %q", failure, err)
		}
	}
}

func TestLimitIsReachedAndNeverPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const items, limit = 10, 3
		var started atomic.Int64
		finish := make(chan struct{})
		go func() {
			_ = fanout.Each(make([]int, items), limit, func(int) error {
				started.Add(1)
				<-finish
				return nil
			})
		}()
		for finished := range int64(items) {
			synctest.Wait()
			if got, want := started.Load(), min(finished+limit, items); got != want {
				t.Errorf("with %d finished, %d have started, want %d", finished, got, want)
			}
			finish <- struct{}{}
		}
	})
}

func TestEachFailsOnlyIfAJobDoes(t *testing.T) {
	failure := errors.New("failed")
	for items, want := range []error{nil, failure, failure} {
		if err := fanout.Each(make([]int, items), 2, func(int) error { return failure }); !errors.Is(err, want) {
			t.Errorf("%d failing jobs: got %v, want %v", items, err, want)
		}
	}
}
