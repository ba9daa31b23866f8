package images

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	maxMessageSize  = 64 << 20
	maxReportedTags = 1 << 16
)

// Progress receives the JSON messages of a pull, push, load or build as the
// engine sends them. An error from it ends the operation.
type Progress func(message string) error

// ReportedError is a failure that an engine reported within its stream.
type ReportedError struct {
	// Message is the engine's whole JSON message.
	Message string
}

func (e *ReportedError) Error() string {
	return cmp.Or(gjson.Get(e.Message, "errorDetail.message").Str, gjson.Get(e.Message, "error").Str)
}

// follow makes a call that answers with a stream of JSON messages, and passes each of them to progress.
func follow(ctx context.Context, e *view.Engine, call engine.Call, progress Progress) (err error) {
	if !strings.HasSuffix(call.Path, "/push") { // if a push reports a full disk, it is the registry's
		defer func() { e.Breaker.JudgeImageWrite(err) }()
	}
	ctx, cancel := e.WhileHealthy(ctx)
	defer cancel()
	resp, err := e.Open(ctx, call)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxMessageSize)
	for lines.Scan() && lines.Err() == nil {
		message := lines.Text()
		if failure := (&ReportedError{message}); failure.Error() != "" {
			return failure
		}
		if err := progress(message); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return cmp.Or(context.Cause(ctx), fault.Unavailable("node %s: %v", e.Name(), err))
	}
	return nil
}

// reportedTags collects the tags that an engine's messages say it has written.
type reportedTags []string

// add fails once there are too many tags, so that an endless stream cannot fill the memory.
func (t *reportedTags) add(e *view.Engine, ref string) error {
	if len(*t) == maxReportedTags {
		return fault.Unavailable("node %s reports more than %d tags", e.Name(), maxReportedTags)
	}
	*t = append(*t, tagsAmong(ref)...)
	return nil
}

// nodeStatus returns a message that clients show on the node's own line of progress.
func nodeStatus(e *view.Engine, format string, args ...any) string {
	return rawjson.Encode(map[string]string{"id": e.Name(), "status": fmt.Sprintf(format, args...)})
}

// serialized lets several goroutines share a Progress.
func serialized(progress Progress) Progress {
	var mu sync.Mutex
	return func(message string) error {
		mu.Lock()
		defer mu.Unlock()
		return progress(message)
	}
}

// discardProgress is the Progress of an operation that no client watches.
func discardProgress(string) error { return nil }

// withStallTimeout returns a context that ends when moved has not been called for the length of timeout.
func withStallTimeout(ctx context.Context, timeout time.Duration) (_ context.Context, moved, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("nothing moved for %s", timeout)) })
	return ctx, func() { timer.Reset(timeout) }, func() {
		timer.Stop()
		cancel(nil)
	}
}
