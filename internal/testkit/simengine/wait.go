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
func (b *box) nextExit() outcome {
	runs := len(b.exits)
	return func() (int, bool) {
		if len(b.exits) > runs {
			return b.exits[runs], true
		}
		return b.exitCode, b.removed
	}
}

func (b *box) notRunning() outcome {
	if b.running() {
		return b.nextExit()
	}
	return b.now()
}

func (b *box) now() outcome {
	code := b.exitCode
	return func() (int, bool) { return code, true }
}

func (b *box) removal() outcome {
	return func() (int, bool) { return b.exitCode, b.removed }
}

var waitConditions = map[container.WaitCondition]func(*box) outcome{
	"":                                (*box).notRunning,
	container.WaitConditionNotRunning: (*box).notRunning,
	container.WaitConditionNextExit:   (*box).nextExit,
	container.WaitConditionRemoved:    (*box).removal,
}

func (e *Engine) wait(c *call) error {
	condition := waitConditions[container.WaitCondition(c.query.Get("condition"))]
	if condition == nil {
		return refuse(http.StatusBadRequest, "invalid condition: %q", c.query.Get("condition"))
	}
	w, err := e.watch(c.name, condition)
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
	engine *Engine
	box    *box
	until  outcome
	stdin  *pipe
	next   int // the first chunk of output not yet delivered
}

func (e *Engine) watch(ref string, condition func(*box) outcome) (*watch, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	b, err := e.findContainer(ref)
	if err != nil {
		return nil, err
	}
	return &watch{engine: e, box: b, until: condition(b), stdin: b.stdin, next: len(b.output)}, nil
}

// follow delivers output until the outcome is reached or ctx ends.
func (w *watch) follow(ctx context.Context, deliver func(chunk)) (code int, reached bool) {
	for {
		w.engine.mu.Lock()
		fresh, changed := w.box.output[w.next:], w.box.nextChange()
		code, reached = w.until()
		w.engine.mu.Unlock()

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
