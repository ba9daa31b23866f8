package homes

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// echoTimeout limits the wait for an event. It may have been lost, and a later one must not be mistaken for it.
const echoTimeout = time.Minute

// Echoes are the events that Shoal's own work causes, such as moving a network. They are kept from clients, who
// would conclude that the resource was created or removed. The zero value is ready for use.
type Echoes struct {
	mu       sync.Mutex
	expected []*echo
}

type echo struct {
	engine *view.Engine
	action events.Action
	name   string
	until  time.Time
}

// Quietly makes a call that creates or destroys the named resource, and marks its event as an echo.
func (s *Echoes) Quietly(
	ctx context.Context, e *view.Engine, action events.Action, name string, call engine.Call,
) ([]byte, error) {
	withdraw := s.Expect(e, action, name)
	answer, err := e.Fetch(ctx, call)
	if err != nil && !engine.OutcomeUnknown(err) {
		withdraw()
	}
	return answer, err
}

// Expect marks the next such event of e as an echo. Call withdraw if it turns out that there will be none.
func (s *Echoes) Expect(e *view.Engine, action events.Action, name string) (withdraw func()) {
	mine := &echo{e, action, name, time.Now().Add(echoTimeout)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = append(s.expected, mine)
	return func() { s.take(func(other *echo) bool { return other == mine }) }
}

// Absorb reports whether an event of e is an echo. Each call to Quietly or Expect absorbs at most one event.
func (s *Echoes) Absorb(e *view.Engine, event *view.Event) bool {
	name := event.Actor.ID
	if event.Type == events.NetworkEventType {
		name = event.Actor.Attributes["name"]
	}
	return s.take(func(expected *echo) bool {
		return expected.engine == e && expected.action == event.Action && expected.name == name
	})
}

func (s *Echoes) take(matches func(*echo) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = slices.DeleteFunc(s.expected, func(expected *echo) bool { return time.Now().After(expected.until) })
	i := slices.IndexFunc(s.expected, matches)
	if i >= 0 {
		s.expected = slices.Delete(s.expected, i, i+1)
	}
	return i >= 0
}
