package reschedule

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	concurrentJobs = 64

	firstRetry = 500 * time.Millisecond
	lastRetry  = 5 * time.Second
	// disruptiveRetry is for a try that interrupted a container which was well.
	disruptiveRetry = 5 * time.Minute
)

var errDisruptive = errors.New("the move was undone")

// A step is the next thing to do for one task or leftover. The zero value is nothing.
type step struct {
	do func() error
	// exclusive keeps users' changes out while it runs, and waits for those under way.
	exclusive bool
	// lane, if set, admits one step at a time.
	lane string
	// after is how long the step must have been the next one before it begins. It takes no
	// place among the running steps meanwhile.
	after time.Duration
	// held says why nothing can be done, where something should.
	held string
}

// jobs runs steps side by side, one at a time for each key.
type jobs struct {
	done       func() // called after each
	goroutines sync.WaitGroup

	mu      sync.Mutex
	states  map[string]*jobState
	lanes   map[string]bool
	running int
}

type jobState struct {
	ended     chan struct{} // nil unless a step is running
	exclusive bool
	users     int

	trouble string // why it is held, or how it last failed
	pause   time.Duration
	retryAt time.Time
	dueAt   time.Time // of a step that must wait; zero if the next one need not
}

func newJobs(done func()) *jobs {
	return &jobs{done: done, states: map[string]*jobState{}, lanes: map[string]bool{}}
}

func (j *jobs) wait() { j.goroutines.Wait() }

// state returns a key's record. The caller holds j.mu.
func (j *jobs) state(key string) *jobState {
	if j.states[key] == nil {
		j.states[key] = &jobState{}
	}
	return j.states[key]
}

// offer starts the step that next returns, unless the key is busy or has just failed. A
// step that cannot start now is thought out afresh in a later round.
func (j *jobs) offer(key string, next func() step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.state(key)
	if state.ended != nil {
		return
	}
	s := next()
	if s.after == 0 {
		state.dueAt = time.Time{}
	} else if state.dueAt.IsZero() {
		state.dueAt = time.Now().Add(s.after)
	}
	switch {
	case s.do == nil:
		state.trouble, state.pause, state.retryAt = s.held, 0, time.Time{}
	case time.Now().Before(state.dueAt):
	case s.lane != "" && time.Now().Before(state.retryAt): // only a planned move waits out a long pause
	case time.Now().Before(state.retryAt.Add(min(lastRetry-state.pause, 0))):
	case s.exclusive && state.users > 0, j.lanes[s.lane], j.running >= concurrentJobs:
	default:
		finish := j.begin(state, s)
		j.goroutines.Go(func() { finish(s.do()) })
	}
}

// run does an exclusive step once the key is free, and returns its error.
func (j *jobs) run(ctx context.Context, key string, do func() error) error {
	for {
		j.mu.Lock()
		if state := j.state(key); state.ended == nil && state.users == 0 {
			finish := j.begin(state, step{exclusive: true})
			j.mu.Unlock()
			err := do()
			finish(nil) // its caller is told, and decides whether to try again
			return err
		}
		j.mu.Unlock()
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// begin marks a step as running. The caller holds j.mu.
func (j *jobs) begin(state *jobState, s step) (finish func(error)) {
	state.ended, state.exclusive = make(chan struct{}), s.exclusive
	state.dueAt = time.Time{}
	j.running++
	if s.lane != "" {
		j.lanes[s.lane] = true
	}
	return func(err error) {
		defer j.done()
		j.mu.Lock()
		defer j.mu.Unlock()
		j.running--
		delete(j.lanes, s.lane)
		close(state.ended)
		state.ended = nil
		state.record(err)
	}
}

func (s *jobState) record(err error) {
	switch {
	case err == nil:
		s.trouble, s.pause = "", 0
	case errors.Is(err, errDisruptive):
		s.trouble, s.pause = err.Error(), disruptiveRetry
	default:
		s.trouble, s.pause = err.Error(), min(max(2*s.pause, firstRetry), lastRetry)
	}
	s.retryAt = time.Now().Add(s.pause)
}

// use keeps exclusive steps from starting until leave, once any that runs has ended.
func (j *jobs) use(ctx context.Context, key string) (leave func(), err error) {
	for {
		j.mu.Lock()
		state := j.state(key)
		ended := state.ended
		if ended == nil || !state.exclusive {
			state.users++
			j.mu.Unlock()
			return func() {
				j.mu.Lock()
				defer j.mu.Unlock()
				state.users--
			}, nil
		}
		j.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (j *jobs) trouble(key string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if state := j.states[key]; state != nil {
		return state.trouble
	}
	return ""
}

func (j *jobs) forgetAllBut(keys map[string]bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.states, func(key string, s *jobState) bool { return !keys[key] && s.ended == nil && s.users == 0 })
}
