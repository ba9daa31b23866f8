package simengine

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/container"
)

// An outcome gives a container's exit code, once a condition holds.
// It is called under the engine's lock.
type outcome func() (code int, reached bool)

// nextExit is reached when the present or coming run ends, or can no longer come.
func (ctr *storedContainer) nextExit() outcome {
	runs := len(ctr.exits)
	return func() (int, bool) {
		if len(ctr.exits) > runs {
			return ctr.exits[runs], true
		}
		return ctr.exitCode, ctr.removed
	}
}

func (ctr *storedContainer) notRunning() outcome {
	if ctr.running() {
		return ctr.nextExit()
	}
	return ctr.now()
}

func (ctr *storedContainer) now() outcome {
	code := ctr.exitCode
	return func() (int, bool) { return code, true }
}

func (ctr *storedContainer) removal() outcome {
	return func() (int, bool) { return ctr.exitCode, ctr.removed }
}

var waitConditions = map[container.WaitCondition]func(*storedContainer) outcome{
	"":                                (*storedContainer).notRunning,
	container.WaitConditionNotRunning: (*storedContainer).notRunning,
	container.WaitConditionNextExit:   (*storedContainer).nextExit,
	container.WaitConditionRemoved:    (*storedContainer).removal,
}

func (s *streamer) wait(c *call) error {
	condition := waitConditions[container.WaitCondition(c.query.Get("condition"))]
	if condition == nil && c.dialect.engine20 { // which takes an unknown condition for the default
		condition = waitConditions[""]
	} else if condition == nil {
		return refuse(http.StatusBadRequest, "invalid condition: %q", c.query.Get("condition"))
	}
	w, err := s.watch(c.name, condition)
	if err != nil {
		return err
	}
	c.beginStream(jsonType)
	if code, reached := w.follow(c.ctx, func(chunk) {}); reached && c.boot.Err() == nil {
		c.send(container.WaitResponse{StatusCode: int64(code)})
	}
	return nil
}

// A watch follows a container from one moment up to an outcome.
type watch struct {
	mu    *lock
	ctr   *storedContainer
	until outcome
	stdin *pipe
	next  int // the first chunk of output not yet delivered
}

func (s *streamer) watch(ref string, condition func(*storedContainer) outcome) (*watch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctr, err := s.index.find(ref)
	if err != nil {
		return nil, err
	}
	return &watch{mu: s.mu, ctr: ctr, until: condition(ctr), stdin: ctr.stdin, next: len(ctr.output)}, nil
}

// follow delivers output until the outcome is reached or ctx ends.
func (w *watch) follow(ctx context.Context, deliver func(chunk)) (code int, reached bool) {
	for {
		w.mu.Lock()
		fresh, changed := w.ctr.output[w.next:], w.ctr.nextChange()
		code, reached = w.until()
		w.mu.Unlock()

		w.next += len(fresh)
		for _, c := range fresh {
			deliver(c)
		}
		if reached {
			return code, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, false
		}
	}
}
