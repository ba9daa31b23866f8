package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// hangLimit is how long a create or a start may go unanswered before it counts as hung.
	hangLimit = 20 * time.Second
	// failuresToPassOver is how many failures in a row it takes when their cause is unclear.
	failuresToPassOver = 2
	// A failing node is passed over for firstPause, and for twice as long after each trial.
	firstPause   = 30 * time.Second
	longestPause = 4 * time.Minute
)

// ErrHung is the failure of a call that an engine has left unanswered for too long.
var ErrHung = fmt.Errorf("no answer within %s", hangLimit)

// Step is a call by whose outcome a node is judged.
type Step string

// A node that can start containers is sound. One that can create them may not be.
const (
	Create Step = "create"
	Start  Step = "start"
)

// Trouble records that an engine which answers its pings fails to create or start
// containers. It is a circuit breaker, and the zero value is a closed one.
type Trouble struct {
	// Err is set from when the node is first passed over until it works again.
	Err error
	// PassedOver is set while new work should go elsewhere. After that the node is on trial.
	PassedOver bool

	failures int    // in a row
	culprit  string // the ID of the last container that failed to start
	step     Step
	failedAt time.Time
	pause    time.Duration
	until    time.Time
}

// Condition is State as operators are shown it.
func (s *Status) Condition() string {
	if s.Trouble.PassedOver {
		return "Failing"
	}
	return string(s.State)
}

// Problem returns what is wrong with the engine, or nil.
func (s *Status) Problem() error { return cmp.Or(s.Err, s.Trouble.Err) }

// Failed counts a failure against the node.
func (e *Engine) Failed(step Step, cause error) { e.failed(step, cause, "") }

// failed counts one container once, however often it is tried: the fault may well be its own.
func (e *Engine) failed(step Step, cause error, containerID string) {
	e.editTrouble(func(t *Trouble) {
		if containerID == "" || containerID != t.culprit {
			t.failures++
		}
		t.culprit, t.failedAt = containerID, time.Now()
		if t.step != Start {
			t.step = step
		}
		if t.failures < failuresToPassOver && !errors.Is(cause, ErrHung) && BlameFor(cause) != BlameNode {
			return
		}
		t.Err = fmt.Errorf("it fails to %s containers: %w", step, cause)
		e.passOver(t)
	})
}

// Succeeded clears the node's record, if the call began after the last failure: one that
// hung does not count for the node by ending at last.
func (e *Engine) Succeeded(step Step, began time.Time) {
	clears := func(t *Trouble) bool {
		return t.failures > 0 && began.After(t.failedAt) && (step == Start || t.step == Create)
	}
	if clears(&e.Status().Trouble) {
		e.editTrouble(func(t *Trouble) {
			if clears(t) {
				*t = Trouble{}
			}
		})
	}
}

// Chosen tells the engine that a container has been placed on it. A node on trial gets that
// one only, and is passed over again until it has succeeded.
func (e *Engine) Chosen() {
	if t := e.Status().Trouble; t.Err != nil && !t.PassedOver {
		e.editTrouble(func(t *Trouble) {
			if t.Err != nil {
				e.passOver(t)
			}
		})
	}
}

func (e *Engine) passOver(t *Trouble) {
	if t.PassedOver {
		return
	}
	t.PassedOver, t.pause = true, min(max(2*t.pause, firstPause), longestPause)
	until := time.Now().Add(t.pause)
	t.until = until
	time.AfterFunc(t.pause, func() {
		e.editTrouble(func(t *Trouble) { t.PassedOver = t.PassedOver && !t.until.Equal(until) })
	})
}

// editTrouble does nothing unless the engine is Healthy. Any other is passed over already.
func (e *Engine) editTrouble(edit func(*Trouble)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Healthy() {
		e.updateStatus(func(s *Status) { edit(&s.Trouble) })
	}
}

// TimeCreate counts a create against the node if it is not answered in time.
func (e *Engine) TimeCreate() (answered func() bool) {
	return time.AfterFunc(hangLimit, func() { e.Failed(Create, ErrHung) }).Stop
}

// TimeStart counts a start against the node if it is not answered in time. The call is left
// to run. The caller passes its error to ended.
func (c *Container) TimeStart() (ended func(error)) {
	if c.State.Running() { // a restart may rightly take as long as the container does to stop
		return func(error) {}
	}
	var abandoned atomic.Bool
	timer := time.AfterFunc(hangLimit, func() {
		if !abandoned.Load() || c.isLocked() {
			c.Engine.Failed(Start, ErrHung)
		}
	})
	return func(err error) {
		if OutcomeUnknown(err) { // clients with less patience must not hide a node that hangs
			abandoned.Store(true)
		} else {
			timer.Stop()
		}
	}
}

// isLocked reports whether inspect hangs, as it does for as long as a start is under way.
func (c *Container) isLocked() bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	_, err := c.Engine.Fetch(ctx, Call{Path: "/containers/" + c.ID + "/json"})
	return errors.Is(err, context.DeadlineExceeded)
}

// JudgeStart counts the outcome of a start for the node or against it.
func (c *Container) JudgeStart(began time.Time, err error) {
	if err == nil {
		c.Engine.Succeeded(Start, began)
	} else if BlameFor(err) >= BlameUnclear || c.lacksItsLogServer(err) {
		c.Engine.failed(Start, err, c.ID)
	}
}

// JudgeImageWrite counts a failed pull or load against the node if its disk is to blame.
// A node that cannot take an image never gets as far as failing a create.
func (e *Engine) JudgeImageWrite(err error) {
	if err != nil && diskFailure.MatchString(err.Error()) {
		e.Failed(Create, &RefusalError{Status: http.StatusInternalServerError, Message: err.Error()})
	}
}
