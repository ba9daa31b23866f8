package images

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	maxMessageSize = 64 << 20
	maxToldTags    = 1 << 16
)

// Progress receives the JSON messages of a pull, push, load or build as the
// engine sends them. An error from it ends the operation.
type Progress func(message string) error

// ReportedError is a failure that an engine reported within its stream.
type ReportedError struct {
	// Message is the engine's, whole.
	Message string
}

func (e *ReportedError) Error() string {
	return cmp.Or(gjson.Get(e.Message, "errorDetail.message").Str, gjson.Get(e.Message, "error").Str)
}

// follow makes a call that answers with a stream of messages.
func follow(ctx context.Context, e *engine.Engine, call engine.Call, progress Progress) (err error) {
	if !strings.HasSuffix(call.Path, "/push") { // there, a full disk would be the registry's
		defer func() { e.JudgeImageWrite(err) }()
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

// toldTags are the tags that an engine's messages say it has written.
type toldTags []string

// add keeps a stream without an end from filling the memory.
func (t *toldTags) add(e *engine.Engine, ref string) error {
	if len(*t) == maxToldTags {
		return fault.Unavailable("node %s reports more than %d tags", e.Name(), maxToldTags)
	}
	*t = append(*t, tagsAmong([]string{ref})...)
	return nil
}

// nodeStatus returns a message that clients show on a line kept for the node.
func nodeStatus(e *engine.Engine, format string, args ...any) string {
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
