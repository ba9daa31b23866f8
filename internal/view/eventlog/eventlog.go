// Package eventlog merges the engines' events into one stream with a history.
//
// Readers follow the log at their own pace, so one that stalls holds a single batch
// and delays nobody. One that falls behind the whole history is told so.
package eventlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	historySize = 16384
	// historyBytes shortens a history whose events average more than 4 KiB.
	historyBytes = 64 << 20
	// batchBytes bounds the events that a reader holds at one time.
	batchBytes = 256 << 10
	// stragglerGrace is how long after Until an earlier event may still be on
	// its way from an engine.
	stragglerGrace = 750 * time.Millisecond
)

// ErrTooSlow ends a stream whose reader would otherwise miss events unawares.
var ErrTooSlow = errors.New("the reader fell too far behind the cluster's events")

// Log is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	history []*Event      // a ring: event number n is at n % historySize
	oldest  int           // the number of the first event that it still has
	bytes   int           // of the events that it has
	next    int           // the number of the next event
	grew    chan struct{} // closed at the next event; nil while nobody waits
}

// Append adds an event.
func (l *Log) Append(event *Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes += len(event.raw)
	for l.oldest < l.next && (l.next-l.oldest == historySize || l.bytes > historyBytes) {
		l.bytes -= len(l.at(l.oldest).raw)
		l.history[l.oldest%historySize] = nil
		l.oldest++
	}
	if len(l.history) < historySize {
		l.history = append(l.history, event)
	} else {
		l.history[l.next%historySize] = event
	}
	l.next++
	if l.grew != nil {
		close(l.grew)
		l.grew = nil
	}
}

// Query selects events. If either time is set, the history is replayed first.
type Query struct {
	Since, Until time.Time
	Filter       Filter
}

// Subscription is one reader's place in the log.
type Subscription struct {
	log    *Log
	query  Query
	opened time.Time
	// replay is set until the history has been put in the backlog.
	replay bool
	// backlog has the numbers of the events to deliver next. The events themselves stay
	// in the log, or else a stalled reader would keep a history of its own alive.
	backlog []int
	next    int // the number of the first event that has not been considered
	// served is set after the first batch. Until then, a replay just starts later if its
	// oldest events leave the history.
	served bool
}

// Subscribe returns a reader that misses no event from now on.
func (l *Log) Subscribe(query Query) *Subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &Subscription{log: l, query: query, opened: time.Now(), replay: query.replays(), next: l.next}
}

func (q Query) replays() bool { return !q.Since.IsZero() || !q.Until.IsZero() }

// Follow passes batches of events to deliver until the query's end, ctx's end,
// or an error.
func (s *Subscription) Follow(ctx context.Context, deliver func([]*Event) error) error {
	var end <-chan time.Time
	if until := s.query.Until; !until.IsZero() {
		end = time.After(time.Until(until.Add(stragglerGrace)))
	}
	for ended := false; ; {
		grew, err := s.catchUp(deliver)
		if err != nil {
			return err
		}
		if ended {
			return nil
		}
		select {
		case <-grew:
		case <-end:
			ended = true
		case <-ctx.Done():
			return nil
		}
	}
}

// catchUp delivers the wanted events that the log has now, in the order of their times.
// It returns a channel that is closed once the log has more.
func (s *Subscription) catchUp(deliver func([]*Event) error) (grew <-chan struct{}, err error) {
	if grew, err = s.fillBacklog(); err != nil {
		return nil, err
	}
	for len(s.backlog) > 0 {
		batch, err := s.takeBatch()
		if err != nil {
			return nil, err
		}
		batch = slices.DeleteFunc(batch, func(event *Event) bool { return !s.query.Filter.passes(event.whole()) })
		if len(batch) == 0 {
			continue
		}
		if err := deliver(batch); err != nil {
			return nil, err
		}
	}
	s.backlog = nil
	return grew, nil
}

func (s *Subscription) fillBacklog() (grew <-chan struct{}, err error) {
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.next < l.oldest {
		return nil, ErrTooSlow
	}
	if s.replay {
		s.next, s.replay = l.oldest, false
	}
	for ; s.next < l.next; s.next++ {
		if s.isInPeriod(l.at(s.next)) {
			s.backlog = append(s.backlog, s.next)
		}
	}
	slices.SortStableFunc(s.backlog, func(a, b int) int { return cmp.Compare(l.at(a).message.TimeNano, l.at(b).message.TimeNano) })
	if l.grew == nil {
		l.grew = make(chan struct{})
	}
	return l.grew, nil
}

func (s *Subscription) takeBatch() (batch []*Event, err error) {
	l := s.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for bytes := 0; bytes < batchBytes && len(s.backlog) > 0; s.backlog = s.backlog[1:] {
		switch n := s.backlog[0]; {
		case n >= l.oldest:
			batch, bytes = append(batch, l.at(n)), bytes+len(l.at(n).raw)
		case s.served || !s.query.replays():
			return nil, ErrTooSlow
		}
	}
	s.served = true
	return batch, nil
}

func (s *Subscription) isInPeriod(event *Event) bool {
	at := time.Unix(0, event.message.TimeNano)
	// Since is not held against live events, whose engine's clock may be behind.
	if event.received.Before(s.opened) && (!s.query.replays() || at.Before(s.query.Since)) {
		return false
	}
	return s.query.Until.IsZero() || !at.After(s.query.Until)
}

// at returns the event with a number, which the log must still have. The caller holds l.mu.
func (l *Log) at(n int) *Event { return l.history[n%historySize] }
