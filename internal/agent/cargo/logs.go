package cargo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrLogsUnreadable means that a container has run, and that its engine does not give back what it wrote.
var ErrLogsUnreadable = errors.New("the container's logs cannot be read")

// allLogs returns the logs that are kept for a container, and then its own. It asks the engine first, so that a caller
// which stops early has still learnt whether those can be read.
func (h *Hold) allLogs(ctx context.Context, c *container) messages {
	return func(yield func(message, error) bool) {
		own, done, err := h.engine.logs(ctx, c, "all")
		if _, refused := errors.AsType[*refusal](err); refused && !hasStatus(err, http.StatusNotFound) {
			err = fmt.Errorf("%w from the log driver %s: %w", ErrLogsUnreadable, c.HostConfig.LogConfig.Type, err)
		}
		if err != nil {
			yield(message{}, err)
			return
		}
		defer done()
		for _, part := range []messages{h.kept.read(c.ID), own} {
			for m, err := range part {
				if !yield(m, err) || err != nil {
					return
				}
			}
		}
	}
}

// logs returns the last of a container's own messages, as many as tail says. The caller must call done.
func (e engine) logs(ctx context.Context, c *container, tail string) (_ messages, done func(), err error) {
	if !c.hasRun() || c.HostConfig.LogConfig.Type == "none" {
		return func(func(message, error) bool) {}, func() {}, nil
	}
	route := containerRoute(c.ID, "logs?stdout=1&stderr=1&tail="+tail)
	stamped, err := e.open(ctx, route+"&timestamps=1&details=1")
	if err != nil {
		return nil, nil, err
	}
	if !c.Config.Tty {
		return readFrames(stamped), func() { _ = stamped.Close() }, nil
	}
	var plain io.ReadCloser
	if plain, err = e.open(ctx, route); err != nil {
		_ = stamped.Close()
		return nil, nil, err
	}
	return readTerminal(stamped, plain), func() { _, _ = stamped.Close(), plain.Close() }, nil
}
