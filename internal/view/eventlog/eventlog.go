// Package eventlog merges the engines' events into one stream with a history.
//
// Readers follow the log at their own pace, so one that stalls holds a single batch
// and delays nobody. One whose next event has left the history gets [ErrTooSlow].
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
	// lateEventGrace is how long after Until an earlier event may still be on its way from an engine.
	lateEventGrace = 750 * time.Millisecond
)

// ErrTooSlow ends a stream whose reader would otherwise miss events without knowing it.
var ErrTooSlow = errors.New("the reader fell too far behind the cluster's events")

// Log holds the latest events. It is safe for concurrent use, and its zero value is empty.
type Log struct {
	mu      sync.Mutex
	history []*Event
	oldest  int           // the number of history[0]; events are numbered as they arrive
	bytes   int           // the size of the history
	grew    chan struct{} // closed at the next event; nil while nobody waits
}

// Append adds an event.
func (l *Log) Append(event *Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history, l.bytes = append(l.history, event), l.bytes+len(event.raw)
	for len(l.history) > historySize || len(l.history) > 1 && l.bytes > historyBytes {
		l.bytes -= len(l.history[0].raw)
		l.history[0] = nil // so that it can be collected
		l.history, l.oldest = l.history[1:], l.oldest+1
	}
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
	// backlog has the numbers of the events to deliver next. It does not hold the events themselves, since a stalled
	// reader would then keep a history of its own in memory.
	backlog []int
	next    int // the number of the first event that has not been considered
	// served is set after the first batch. Before that, it is no error if the oldest events of a replay leave the
	// history: the replay just starts later.
	served bool
}

// Subscribe returns a reader that misses no event from now on.
func (l *Log) Subscribe(query Query) *Subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &Subscription{log: l, query: query, opened: time.Now(), replay: query.replays(), next: l.next()}
}

func (q Query) replays() bool { return !q.Since.IsZero() || !q.Until.IsZero() }

// Follow passes batches of events to deliver until the query's end, ctx's end,
// or an error.
func (s *Subscription) Follow(ctx context.Context, deliver func([]*Event) error) error {
	var end <-chan time.Time
	if until := s.query.Until; !until.IsZero() {
		end = time.After(time.Until(until.Add(lateEventGrace)))
	}
	for ended := false; ; {
		grew, err := s.catchUp(deliver)
		if err != nil || ended {
			return err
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
	for ; s.next < l.next(); s.next++ {
		if s.isInPeriod(l.at(s.next)) {
			s.backlog = append(s.backlog, s.next)
		}
	}
	byTime := func(a, b int) int { return cmp.Compare(l.at(a).message.TimeNano, l.at(b).message.TimeNano) }
	slices.SortStableFunc(s.backlog, byTime)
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
	// Since does not apply to live events, because their engine's clock may be behind.
	if event.received.Before(s.opened) && (!s.query.replays() || at.Before(s.query.Since)) {
		return false
	}
	return s.query.Until.IsZero() || !at.After(s.query.Until)
}

// at returns the event with a number, which the log must still have. The caller holds l.mu.
func (l *Log) at(n int) *Event { return l.history[n-l.oldest] }

// next returns the number that the next event will get. The caller holds l.mu.
func (l *Log) next() int { return l.oldest + len(l.history) }
