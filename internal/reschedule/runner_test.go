package reschedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // with more, the race detector can crash in a bubble's timers
	os.Exit(m.Run())
}

// A bench offers steps that last for as long as they are told to.
type bench struct {
	*runner
	t     *testing.T
	begun atomic.Int32
}

func onBench(t *testing.T, test func(b *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{runner: newRunner(func() {}), t: t}
		defer b.steps.Wait()
		test(b)
	})
}

// starts offers s with work that takes a while and ends with err, and reports whether it began.
func (b *bench) starts(key string, s step, lasts time.Duration, err error) bool {
	before := b.begun.Load()
	s.do = func() error {
		b.begun.Add(1)
		time.Sleep(lasts)
		return err
	}
	b.offer(key, func() step { return s })
	synctest.Wait()
	return b.begun.Load() > before
}

func (b *bench) expect(what string, got, want any) {
	b.t.Helper()
	if got != want {
		b.t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func TestOneStepForEachKeyAndLane(t *testing.T) {
	onBench(t, func(b *bench) {
		b.expect("the first", b.starts("a", step{lane: "n1"}, time.Second, nil), true)
		b.expect("the same key", b.starts("a", step{}, time.Second, nil), false)
		b.expect("the same lane", b.starts("b", step{lane: "n1"}, time.Second, nil), false)
		b.expect("another lane", b.starts("c", step{lane: "n2"}, time.Second, nil), true)
		b.steps.Wait()
		b.expect("the same lane afterwards", b.starts("b", step{lane: "n1"}, 0, nil), true)

		for i := range concurrentSteps + 1 {
			b.expect(fmt.Sprint("step ", i), b.starts(fmt.Sprint(i), step{}, time.Second, nil), i < concurrentSteps)
		}
	})
}

func TestWaitingStepTakesNoSlot(t *testing.T) {
	onBench(t, func(b *bench) {
		delayed := step{after: time.Second}
		for i := range concurrentSteps {
			b.expect("a step that must wait", b.starts(fmt.Sprint(i), delayed, time.Minute, nil), false)
		}
		b.expect("a move meanwhile", b.starts("move", step{}, 0, nil), true)
		b.offer("1", func() step { return step{} })
		time.Sleep(time.Second)
		b.expect("one that has waited", b.starts("0", delayed, 0, nil), true)
		b.expect("one whose reason went and came again", b.starts("1", delayed, 0, nil), false)
	})
}

func TestFailuresBackOff(t *testing.T) {
	onBench(t, func(b *bench) {
		var pauses []time.Duration
		b.starts("a", step{}, 0, errors.New("no room"))
		for last := time.Now(); len(pauses) < 6; {
			time.Sleep(100 * time.Millisecond)
			if b.starts("a", step{}, 0, errors.New("no room")) {
				pauses, last = append(pauses, time.Since(last)), time.Now()
			}
		}
		want := []time.Duration{minRetryDelay, time.Second, 2 * time.Second, 4 * time.Second, maxRetryDelay, maxRetryDelay}
		if !slices.Equal(pauses, want) {
			b.t.Errorf("the pauses are %v, want %v", pauses, want)
		}
		b.expect("the problem", b.problem("a"), "no room")

		b.offer("a", func() step { return step{blocked: "it has data"} })
		b.expect("the problem while blocked", b.problem("a"), "it has data")
		b.expect("a step after that", b.starts("a", step{}, 0, nil), true)
		b.expect("the problem after a success", b.problem("a"), "")
	})
}

func TestUndoneMoveDelaysOnlyPlannedMoves(t *testing.T) {
	onBench(t, func(b *bench) {
		drain := step{lane: "n1"}
		b.starts("a", drain, 0, errRolledBack)
		b.starts("b", drain, 0, errRolledBack)
		time.Sleep(maxRetryDelay)
		b.expect("a move from a lost node", b.starts("a", step{}, 0, nil), true)
		b.expect("a planned move", b.starts("b", drain, 0, nil), false)
		time.Sleep(rolledBackDelay)
		b.expect("a planned move later", b.starts("b", drain, 0, nil), true)
	})
}

func TestUsersAndMovesKeepEachOtherOut(t *testing.T) {
	onBench(t, func(b *bench) {
		move := step{exclusive: true}
		release, _ := b.hold(b.t.Context(), "a")
		b.forgetAllBut(nil)
		b.expect("a move during a hold", b.starts("a", move, 0, nil), false)
		b.expect("a look during a hold", b.starts("a", step{}, 0, nil), true)
		brief, cancel := context.WithTimeout(b.t.Context(), time.Second)
		defer cancel()
		b.expect("an asked-for move during a hold", b.run(brief, "a", func() error { return nil }), context.DeadlineExceeded)
		release()

		start := time.Now()
		b.expect("a move after a hold", b.starts("a", move, time.Minute, nil), true)
		_, err := b.hold(brief, "a")
		b.expect("a hold that cannot wait", err, context.DeadlineExceeded)
		_, err = b.hold(b.t.Context(), "a")
		b.expect("a hold that can", err, nil)
		b.expect("its wait", time.Since(start), time.Minute)
	})
}
