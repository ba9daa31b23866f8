package cargo

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	timetypes "github.com/docker/docker/api/types/time"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// LogsQuestion is a client's request for a container's logs.
type LogsQuestion struct {
	// Container is the engine's full ID.
	Container string `json:"container"`
	// APIVersion is such as "1.45". If it is empty, the engine takes its own.
	APIVersion string     `json:"apiVersion"`
	Query      url.Values `json:"query"`
	// OnlyKept leaves out what the container has written on this engine.
	OnlyKept bool `json:"onlyKept"`
}

// OwnLogs returns the engine's answer to the question, which may be an error status. If it is not, the whole answer is
// what WriteKeptLogs writes, and then this body.
func (h *Hold) OwnLogs(ctx context.Context, q LogsQuestion) (*http.Response, error) {
	query := url.Values{}
	maps.Copy(query, q.Query)
	if q.OnlyKept { // The engine is still the one to judge the question.
		query.Set("tail", "0")
		query.Del("follow")
	}
	route := containerRoute(q.Container, "logs?"+query.Encode())
	if q.APIVersion != "" {
		route = "/v" + url.PathEscape(q.APIVersion) + route
	}
	return h.engine.send(ctx, http.MethodGet, route, nil)
}

// WriteKeptLogs writes the kept messages that a question asks for. As an engine does, it takes the tail first, and then
// applies the times and the choice of streams. Call it after OwnLogs, so that what is logged in between leaves no gap.
func (h *Hold) WriteKeptLogs(ctx context.Context, q LogsQuestion, w io.Writer) error {
	if !h.kept.has(q.Container) {
		return nil
	}
	skip, err := h.beforeTail(ctx, q)
	if err != nil || skip == skipAll {
		return err
	}
	since, until, format := q.time("since"), q.time("until"), q.format()
	buffered := bufio.NewWriterSize(w, bufferSize)
	for m, err := range h.kept.read(q.Container) {
		if err != nil {
			return err
		}
		if skip--; skip >= 0 || m.time.Before(since) {
			continue
		}
		if !until.IsZero() && m.time.After(until) {
			break
		}
		since = time.Time{} // Times need not be in order, and all that follows the first match is shown.
		if _, err := buffered.Write(format.appendMessage(buffered.AvailableBuffer(), m)); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

const skipAll = -1

// beforeTail returns how many of the kept messages come before the tail that is asked for, or skipAll.
func (h *Hold) beforeTail(ctx context.Context, q LogsQuestion) (int, error) {
	tail, limited := q.tail()
	if !limited {
		return 0, nil
	}
	if tail > 0 && !q.OnlyKept {
		own, err := h.countOwn(ctx, q.Container, tail)
		if err != nil {
			return 0, err
		}
		tail -= own
	}
	if tail <= 0 {
		return skipAll, nil
	}
	kept, err := count(h.kept.read(q.Container))
	return max(kept-tail, 0), err
}

func (h *Hold) countOwn(ctx context.Context, id string, atMost int) (int, error) {
	c, err := h.engine.inspect(ctx, id)
	if err != nil {
		return 0, err
	}
	own, done, err := h.engine.logs(ctx, c, strconv.Itoa(atMost))
	if err != nil {
		return 0, err
	}
	defer done()
	return count(own)
}

func (q LogsQuestion) tail() (n int, limited bool) {
	n, err := strconv.Atoi(q.Query.Get("tail"))
	return n, err == nil && n >= 0
}

// time returns the zero time for no limit. The engine has already refused a value that cannot be read.
func (q LogsQuestion) time(key string) time.Time {
	value := q.Query.Get(key)
	seconds, nanoseconds, err := timetypes.ParseTimestamps(value, 0)
	if err != nil || value == "" || value == "0" {
		return time.Time{}
	}
	return time.Unix(seconds, nanoseconds)
}

type logFormat struct{ stdout, stderr, timestamps, details bool }

func (q LogsQuestion) format() logFormat {
	isSet := func(key string) bool { return serve.Flag(q.Query, key) }
	return logFormat{isSet("stdout"), isSet("stderr"), isSet("timestamps"), isSet("details")}
}

func (f logFormat) appendMessage(to []byte, m message) []byte {
	if m.stream == stderr && !f.stderr || m.stream != stderr && !f.stdout {
		return to
	}
	if !f.timestamps {
		m.stamp = nil
	}
	if !f.details {
		m.details = nil
	}
	if m.stream != terminal {
		to = appendFrameHeader(to, m.stream, len(m.stamp)+len(m.details)+len(m.line))
	}
	return append(append(append(to, m.stamp...), m.details...), m.line...)
}
