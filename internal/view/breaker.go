package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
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

// Step is a call whose outcome counts for or against a node.
type Step string

// A successful start shows that a node works. A successful create shows less.
const (
	Create Step = "create"
	Start  Step = "start"
)

// Trouble is the state of a [Breaker]. The zero value means that the node works.
type Trouble struct {
	// Err is set from when the node is first passed over until it works again.
	Err error
	// PassedOver is set while new work should go elsewhere. After that the node is on trial.
	PassedOver bool

	failures  int    // in a row
	container string // the ID of the last container that failed to start
	step      Step
	failedAt  time.Time
	pause     time.Duration
	until     time.Time
}

func (t Trouble) onTrial() bool { return t.Err != nil && !t.PassedOver }

// A Breaker is a circuit breaker for an engine that answers its pings, but fails to create or start containers. It
// has new work pass the node over for a while, and then lets one container through as a trial. Its state is the
// Trouble in the engine's Status.
type Breaker struct{ *core }

// Failed counts a failure against the node.
func (b *Breaker) Failed(step Step, cause error) { b.failed(step, cause, "") }

// failed counts repeated failures of one container only once, since the fault may well be the container's.
func (b *Breaker) failed(step Step, cause error, containerID string) {
	always := func(Trouble) bool { return true }
	b.editIf(always, func(t *Trouble) {
		if containerID == "" || containerID != t.container {
			t.failures++
		}
		t.container, t.failedAt = containerID, time.Now()
		if t.step != Start {
			t.step = step
		}
		if t.failures < failuresToPassOver && !errors.Is(cause, ErrHung) && engine.BlameFor(cause) != engine.BlameNode {
			return
		}
		t.Err = fmt.Errorf("it fails to %s containers: %w", step, cause)
		b.passOver(t)
	})
}

// Succeeded clears the node's record, if the call began after the last failure. So a call that hung and ends at last
// does not clear it. A create does not clear failures to start.
func (b *Breaker) Succeeded(step Step, began time.Time) {
	b.editIf(func(t Trouble) bool {
		return t.failures > 0 && began.After(t.failedAt) && (step == Start || t.step == Create)
	}, func(t *Trouble) { *t = Trouble{} })
}

// Chosen says that a container has been placed on the node. A node on trial is passed over again from now on,
// until that container has succeeded.
func (b *Breaker) Chosen() { b.editIf(Trouble.onTrial, b.passOver) }

func (b *Breaker) passOver(t *Trouble) {
	if t.PassedOver {
		return
	}
	t.PassedOver, t.pause = true, min(max(2*t.pause, firstPause), longestPause)
	until := time.Now().Add(t.pause)
	t.until = until
	isThisPause := func(t Trouble) bool { return t.until.Equal(until) }
	time.AfterFunc(t.pause, func() { b.editIf(isThisPause, func(t *Trouble) { t.PassedOver = false }) })
}

// editIf changes the Trouble of a Healthy engine. An engine in any other state gets no new work anyway. Every create
// comes here, so editIf takes the lock only if the change applies, which is rare.
func (b *Breaker) editIf(applies func(Trouble) bool, change func(*Trouble)) {
	if !applies(b.status.Load().Trouble) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.status.Load(); s.State == Healthy && applies(s.Trouble) {
		b.updateStatus(func(s *Status) { change(&s.Trouble) })
	}
}

// TimeCreate counts a create against the node unless answered is called in time.
func (b *Breaker) TimeCreate() (answered func() bool) {
	return time.AfterFunc(hangLimit, func() { b.Failed(Create, ErrHung) }).Stop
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
			c.Engine.Breaker.Failed(Start, ErrHung)
		}
	})
	return func(err error) {
		if engine.OutcomeUnknown(err) { // a client that gives up early must not hide a node that hangs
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
	_, err := c.Engine.Fetch(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
	return errors.Is(err, context.DeadlineExceeded)
}

// JudgeStart counts the outcome of a start for the node or against it.
func (c *Container) JudgeStart(began time.Time, err error) {
	if err == nil {
		c.Engine.Breaker.Succeeded(Start, began)
	} else if engine.BlameFor(err) >= engine.BlameUnclear || c.lacksItsLogServer(err) {
		c.Engine.Breaker.failed(Start, err, c.ID)
	}
}

// JudgeImageWrite counts a failed pull or load against the node if its disk is to blame.
// A node that cannot take an image never gets as far as failing a create.
func (b *Breaker) JudgeImageWrite(err error) {
	if engine.IsDiskFailure(err) {
		b.Failed(Create, &engine.RefusalError{Status: http.StatusInternalServerError, Message: err.Error()})
	}
}

// lacksItsLogServer reports whether a start failed because the node's default log server is down. If the user chose
// another log driver, its failure is not the node's.
func (c *Container) lacksItsLogServer(err error) bool {
	usual := c.Engine.Status().Features.DefaultLogDriver
	return engine.IsLogFailure(err) && usual != "json-file" && usual != "local" && cmp.Or(c.LogDriver, usual) == usual
}
