package reschedule

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	concurrentSteps = 64

	// The delay after a step has failed doubles from minRetryDelay to maxRetryDelay.
	minRetryDelay = 500 * time.Millisecond
	maxRetryDelay = 5 * time.Second
	// rolledBackDelay is much longer, because each attempt at such a move interrupts a container that was healthy.
	rolledBackDelay = 5 * time.Minute
)

var errRolledBack = errors.New("the move was undone")

// A step is the next piece of work for one task or replaced container. The zero value means that there is none.
type step struct {
	do func() error
	// exclusive keeps the step from overlapping any user's change.
	exclusive bool
	// Of the steps that have the same lane, only one runs at a time. A drain's lane is the ID of its node.
	lane string
	// after is how long the step must have been on offer before it begins. Meanwhile it does not count as running.
	after time.Duration
	// blocked says why there is nothing to do although something is needed.
	blocked string
}

// runner runs steps side by side, but only one at a time for each key. It is safe for concurrent use.
type runner struct {
	done  func()         // called after each step
	steps sync.WaitGroup // those that offer has begun

	mu      sync.Mutex
	states  map[string]*keyState
	lanes   map[string]bool // those in use
	running int
}

// keyState is what the runner knows about one key.
type keyState struct {
	ended     chan struct{} // closed when the running step ends; nil if no step is running
	exclusive bool          // whether the running step is
	holds     int           // users' changes under way

	problem    string // why the key is blocked, or how its last step failed
	retryDelay time.Duration
	retryAt    time.Time
	dueAt      time.Time // when the step on offer has waited for long enough; zero if it need not wait
}

func newRunner(done func()) *runner {
	return &runner{done: done, states: map[string]*keyState{}, lanes: map[string]bool{}}
}

// state returns a key's state, which it creates if need be. The caller holds r.mu.
func (r *runner) state(key string) *keyState {
	if r.states[key] == nil {
		r.states[key] = &keyState{}
	}
	return r.states[key]
}

// offer begins the step that next returns, in the background, unless the key is busy or has just failed. A step that
// cannot begin now is not queued: a later round decides again.
func (r *runner) offer(key string, next func() step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.state(key)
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
		state.problem, state.retryDelay, state.retryAt = s.blocked, 0, time.Time{}
	case state.isTooEarly(s), s.exclusive && state.holds > 0:
	case s.lane != "" && r.lanes[s.lane], r.running >= concurrentSteps:
	default:
		finish := r.begin(state, s)
		r.steps.Go(func() { finish(s.do()) })
	}
}

// isTooEarly reports whether a step must still wait. Only a drain waits out the long delay after a move that was
// rolled back. Any other step, such as a failover, waits for maxRetryDelay at most.
func (k *keyState) isTooEarly(s step) bool {
	retryAt := k.retryAt
	if s.lane == "" && k.retryDelay > maxRetryDelay {
		retryAt = retryAt.Add(maxRetryDelay - k.retryDelay)
	}
	return time.Now().Before(later(k.dueAt, retryAt))
}

// run waits until a key is free, calls do as an exclusive step, and returns its error.
func (r *runner) run(ctx context.Context, key string, do func() error) error {
	release, err := r.take(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	return do()
}

// take is run for a step that lasts until release is called.
func (r *runner) take(ctx context.Context, key string) (release func(), err error) {
	var finish func(error)
	began := pace.Until(ctx, roundPause, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if state := r.state(key); state.ended == nil && state.holds == 0 {
			finish = r.begin(state, step{exclusive: true})
		}
		return finish != nil
	})
	if !began {
		return nil, ctx.Err()
	}
	return func() { finish(nil) }, nil // A failure causes no delay: the caller decides whether to try again.
}

// begin marks a step as running until finish is called. The caller holds r.mu.
func (r *runner) begin(state *keyState, s step) (finish func(error)) {
	state.ended, state.exclusive, state.dueAt = make(chan struct{}), s.exclusive, time.Time{}
	r.running++
	r.lanes[s.lane] = true
	return func(err error) {
		defer r.done()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running--
		delete(r.lanes, s.lane)
		close(state.ended)
		state.ended = nil
		state.recordOutcome(err)
	}
}

func (k *keyState) recordOutcome(err error) {
	switch {
	case err == nil:
		k.problem, k.retryDelay = "", 0
	case errors.Is(err, errRolledBack):
		k.problem, k.retryDelay = err.Error(), rolledBackDelay
	default:
		k.problem, k.retryDelay = err.Error(), min(max(2*k.retryDelay, minRetryDelay), maxRetryDelay)
	}
	k.retryAt = time.Now().Add(k.retryDelay)
}

// hold waits until no exclusive step runs for a key, and then keeps any from beginning until release is called.
func (r *runner) hold(ctx context.Context, key string) (release func(), err error) {
	for {
		r.mu.Lock()
		state := r.state(key)
		ended := state.ended
		if ended == nil || !state.exclusive {
			state.holds++
			r.mu.Unlock()
			return func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				state.holds--
			}, nil
		}
		r.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// problem says why a key is blocked or how its last step failed, or returns "".
func (r *runner) problem(key string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state(key).problem
}

// forgetAllBut drops the state of every other key that is not in use.
func (r *runner) forgetAllBut(keys map[string]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.states, func(key string, k *keyState) bool { return !keys[key] && k.ended == nil && k.holds == 0 })
}
