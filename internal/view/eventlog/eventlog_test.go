package eventlog

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/docker/docker/api/types/events"
	"github.com/google/go-cmp/cmp"
)

func onSimulatedClock(t *testing.T, test func(*testing.T, *Log)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Go 1.26 crashes under -race if two threads fire a bubble's timers
	synctest.Test(t, func(t *testing.T) { test(t, new(Log)) })
}

// advance moves the simulated clock, and lets the readers catch up.
func advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func in(d time.Duration) time.Time { return time.Now().Add(d) }

// stamped returns an event that arrives now, whatever its engine's clock says.
func stamped(id string, at time.Time) *Event {
	return &Event{message: events.Message{Actor: events.Actor{ID: id}, TimeNano: at.UnixNano()}, received: time.Now()}
}

func appendMany(log *Log, n int) (ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
		log.Append(stamped(ids[i], time.Now()))
	}
	return ids
}

type reader struct {
	ids   []string
	ended chan error
}

func follow(ctx context.Context, s *Subscription) *reader {
	r := &reader{ended: make(chan error, 1)}
	go func() {
		r.ended <- s.Follow(ctx, func(batch []*Event) error {
			for _, event := range batch {
				r.ids = append(r.ids, event.message.Actor.ID)
			}
			return nil
		})
	}()
	synctest.Wait()
	return r
}

func (r *reader) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	if diff := cmp.Diff(want, r.ids); diff != "" {
		t.Errorf("events (-want +got):\n%s", diff)
	}
}

func TestLiveReaderGetsOnlyWhatFollowsItsSubscription(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		log.Append(stamped("history", time.Now()))
		heldBack := stamped("arrived earlier, appended later", time.Now())
		advance(time.Second)

		subscription := log.Subscribe(Query{})
		log.Append(heldBack)
		log.Append(stamped("before Follow", time.Now()))
		r := follow(t.Context(), subscription)
		log.Append(stamped("during Follow", time.Now()))
		r.expect(t, "before Follow", "during Follow")
	})
}

func TestReplayIsInOrderOfTimeThenOfArrival(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		log.Append(stamped("last", in(-time.Second)))
		log.Append(stamped("tie z", in(-2*time.Second)))
		log.Append(stamped("tie a", in(-2*time.Second)))
		log.Append(stamped("first", in(-3*time.Second)))
		advance(time.Second)

		r := follow(t.Context(), log.Subscribe(Query{Since: in(-time.Hour)}))
		log.Append(stamped("live", time.Now()))
		r.expect(t, "first", "tie z", "tie a", "last", "live")
	})
}

func TestSinceAndUntilAreInclusiveToTheNanosecond(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		since, until := in(-time.Hour), in(-time.Minute)
		log.Append(stamped("early", since.Add(-1)))
		log.Append(stamped("since", since))
		log.Append(stamped("until", until))
		log.Append(stamped("late", until.Add(1)))
		advance(time.Second)

		follow(t.Context(), log.Subscribe(Query{Since: since})).expect(t, "since", "until", "late")
		follow(t.Context(), log.Subscribe(Query{Until: until})).expect(t, "early", "since", "until")
		both := follow(t.Context(), log.Subscribe(Query{Since: since, Until: until}))
		both.expect(t, "since", "until")
		if len(both.ended) == 0 {
			t.Error("a stream whose end has long passed is still open")
		}
	})
}

func TestSinceDoesNotHideLiveEventsOfAnEngineWhoseClockIsBehind(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		r := follow(t.Context(), log.Subscribe(Query{Since: time.Now()}))
		log.Append(stamped("behind", in(-time.Hour)))
		r.expect(t, "behind")
	})
}

func TestStreamWaitsBrieflyPastUntilForStragglers(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		until := in(time.Minute)
		r := follow(t.Context(), log.Subscribe(Query{Until: until}))
		advance(time.Minute + lateEventGrace - 1)
		log.Append(stamped("straggler", until))
		log.Append(stamped("too late", time.Now()))
		advance(1)

		r.expect(t, "straggler")
		if len(r.ended) == 0 {
			t.Fatal("the stream is still open")
		}
		if err := <-r.ended; err != nil {
			t.Errorf("the stream ended with %v", err)
		}
	})
}

func TestHistoryKeepsTheNewestEvents(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		ids := appendMany(log, historySize+5)
		follow(t.Context(), log.Subscribe(Query{Since: in(-time.Hour)})).expect(t, ids[5:]...)
	})
}

func TestReaderMayFallBehindByTheWholeHistory(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		appendMany(log, 5) // so that the ring wraps
		subscription := log.Subscribe(Query{})
		ids := appendMany(log, historySize)
		follow(t.Context(), subscription).expect(t, ids...)
	})
}

func TestStalledReaderDelaysNobodyAndIsToldWhatItMissed(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		stalled, resume, ended := log.Subscribe(Query{}), make(chan struct{}), make(chan error)
		go func() {
			ended <- stalled.Follow(t.Context(), func([]*Event) error { <-resume; return nil })
		}()
		log.Append(stamped("stalls it", time.Now()))
		synctest.Wait()

		brisk := follow(t.Context(), log.Subscribe(Query{}))
		ids := appendMany(log, historySize)
		synctest.Wait()
		log.Append(stamped("one too many", time.Now()))
		brisk.expect(t, append(ids, "one too many")...)

		close(resume)
		if err := <-ended; !errors.Is(err, ErrTooSlow) {
			t.Errorf("the stalled reader ended with %v, want ErrTooSlow", err)
		}
	})
}

func TestFollowEndsWithItsContextOrItsDelivery(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		ctx, cancel := context.WithCancel(t.Context())
		r := follow(ctx, log.Subscribe(Query{}))
		cancel()
		if err := <-r.ended; err != nil {
			t.Errorf("a reader that left got %v, want no error", err)
		}

		subscription, failure := log.Subscribe(Query{}), errors.New("broken pipe")
		appendMany(log, 1)
		if err := subscription.Follow(t.Context(), func([]*Event) error { return failure }); !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
	})
}

func TestHistoryOfLargeEventsIsShorter(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		began, stalled, quarter := time.Now(), log.Subscribe(Query{}), string(make([]byte, historyBytes/4))
		for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
			event := stamped(id, time.Now())
			event.raw = quarter
			log.Append(event)
		}
		follow(t.Context(), log.Subscribe(Query{Since: began})).expect(t, "c", "d", "e", "f")
		if err := <-follow(t.Context(), stalled).ended; !errors.Is(err, ErrTooSlow) {
			t.Errorf("a reader that has missed some ends with %v", err)
		}
	})
}

func TestStalledReplayHoldsOneSmallBatch(t *testing.T) {
	onSimulatedClock(t, func(t *testing.T, log *Log) {
		raw := string(make([]byte, 1<<10))
		fill := func() {
			for range historySize {
				event := stamped("", time.Now())
				event.raw = raw
				log.Append(event)
			}
		}
		fill()
		last := weak.Make(log.at(log.next() - 1))
		held, resume, ended := 0, make(chan struct{}), make(chan error)
		go func() {
			ended <- log.Subscribe(Query{Since: in(-time.Hour)}).Follow(t.Context(), func(batch []*Event) error {
				held += len(batch) * len(raw)
				<-resume
				return nil
			})
		}()
		synctest.Wait()
		fill()
		runtime.GC()
		if held > batchBytes || last.Value() != nil {
			t.Errorf("the reader holds %d bytes; it keeps an old history alive: %t", held, last.Value() != nil)
		}
		close(resume)
		if err := <-ended; !errors.Is(err, ErrTooSlow) {
			t.Errorf("the stalled reader ended with %v, want ErrTooSlow", err)
		}
	})
}
