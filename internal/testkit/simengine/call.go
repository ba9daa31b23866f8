package simengine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"
)

const jsonType = "application/json"

// A call is one request and its answer.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context // ends when the client leaves or the daemon goes down
	boot    context.Context // ends only when the daemon goes down
	dialect *dialect
	faults  *faults
	route   Route
	version string
	name    string // the {name} in the path
	query   url.Values
	body    []byte

	status int // 0 if the handler wrote the answer itself
	answer []byte
}

func (c *call) before(version string) bool { return versions.LessThan(c.version, version) }

func (c *call) flag(key string) bool {
	value := strings.ToLower(strings.TrimSpace(c.query.Get(key)))
	return !slices.Contains([]string{"", "0", "no", "false", "none"}, value)
}

// filters parses the filters parameter and refuses all but the known keys.
func (c *call) filters(known ...string) (filters.Args, error) {
	args, err := filters.FromJSON(c.query.Get("filters"))
	if err != nil {
		return args, refuse(http.StatusBadRequest, "%v", err)
	}
	for _, key := range args.Keys() {
		if !slices.Contains(known, key) {
			return args, refuse(http.StatusBadRequest, c.dialect.invalidFilter, key)
		}
	}
	return args, nil
}

// reference joins the parameter that names a repository with the parameter "tag".
func (c *call) reference(key string) (string, error) {
	return canonical(strings.TrimSuffix(c.query.Get(key)+":"+c.query.Get("tag"), ":"))
}

func (c *call) decode(into any) error {
	err := json.NewDecoder(bytes.NewReader(c.body)).Decode(into)
	if err == nil || c.dialect.engine20 { // which takes bad JSON for a fault of its own
		return err
	}
	return refuse(http.StatusBadRequest, "invalid JSON: %v", err)
}

// reply prepares a JSON answer, which is sent once the handler has returned.
func (c *call) reply(status int, body any) error {
	return c.replyBytes(status, jsonType, append(encode(body), '\n'))
}

func (c *call) replyBytes(status int, contentType string, body []byte) error {
	c.w.Header().Set("Content-Type", contentType)
	c.status, c.answer = status, body
	return nil
}

func (c *call) replyEmpty(status int) error {
	c.status = status
	return nil
}

func (c *call) fail(err error) {
	if c.before("1.24") { // errors were not JSON yet
		http.Error(c.w, err.Error(), statusOf(err))
		return
	}
	_ = c.reply(statusOf(err), types.ErrorResponse{Message: err.Error()})
}

func (c *call) finish() {
	if c.status != 0 {
		c.w.WriteHeader(c.status)
		_, _ = c.w.Write(c.answer)
	}
}

// beginStream sends the head of a streamed answer at once, with a content type if one is given.
func (c *call) beginStream(contentType ...string) {
	c.w.Header()["Content-Type"] = contentType
	_, _ = c.Write(nil)
}

// Write adds to a streamed answer without delay. A failure also ends c.ctx,
// which is what the streaming handlers watch.
func (c *call) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(c.w).Flush()
}

func (c *call) send(message any) {
	_, _ = c.Write(append(encode(message), '\n'))
}

// A refusal is an error with the status that a real engine gives it.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return http.StatusInternalServerError
}
