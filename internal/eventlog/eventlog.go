// Package eventlog merges the engines' events into one stream with a history.
//
// Readers follow the log at their own pace, so one that stalls costs no memory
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
		l.bytes -= len(l.history[l.oldest%historySize].raw)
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
	replay []*Event
	next   int
}

// Subscribe returns a reader that misses no event from now on.
func (l *Log) Subscribe(query Query) *Subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &Subscription{log: l, query: query, opened: time.Now(), next: l.next}
	if query.replays() {
		s.replay = l.since(l.oldest)
	}
	return s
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
		batch, grew, err := s.read()
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			if err := deliver(batch); err != nil {
				return err
			}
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

// read returns the wanted events that are new, in the order of their times.
func (s *Subscription) read() (batch []*Event, grew <-chan struct{}, err error) {
	if batch, grew, err = s.log.from(s.next); err != nil {
		return nil, nil, err
	}
	s.next += len(batch)
	batch, s.replay = append(s.replay, batch...), nil
	batch = slices.DeleteFunc(batch, func(event *Event) bool { return !s.wants(event) })
	slices.SortStableFunc(batch, func(a, b *Event) int { return cmp.Compare(a.message.TimeNano, b.message.TimeNano) })
	return batch, grew, nil
}

func (s *Subscription) wants(event *Event) bool {
	at := time.Unix(0, event.message.TimeNano)
	// Since is not held against live events, whose engine's clock may be behind.
	if event.received.Before(s.opened) && (!s.query.replays() || at.Before(s.query.Since)) {
		return false
	}
	if until := s.query.Until; !until.IsZero() && at.After(until) {
		return false
	}
	return s.query.Filter.passes(event.whole())
}

func (l *Log) from(first int) ([]*Event, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first < l.oldest {
		return nil, nil, ErrTooSlow
	}
	if l.grew == nil {
		l.grew = make(chan struct{})
	}
	return l.since(first), l.grew, nil
}

// since copies the events from number first on. The caller holds l.mu.
func (l *Log) since(first int) []*Event {
	events := make([]*Event, 0, l.next-first)
	for n := first; n < l.next; n++ {
		events = append(events, l.history[n%historySize])
	}
	return events
}
