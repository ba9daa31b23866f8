package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"
)

const maxErrorSize = 64 << 10

// ErrUnreachable marks a call that is known not to have reached the engine.
var ErrUnreachable = errors.New("engine unreachable")

// RefusalError is an engine's answer with an error status.
type RefusalError struct {
	Status  int
	Message string
}

func (r *RefusalError) Error() string { return r.Message }

// Unwrap returns the errdefs class that the status stands for.
func (r *RefusalError) Unwrap() error { return errhttp.ToNative(r.Status) }

// refusalOf reads and closes an answer with an error status.
func refusalOf(resp *http.Response) *RefusalError {
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // a part of the message is better than none
	var document struct{ Message string }
	if json.Unmarshal(text, &document) != nil {
		document.Message = strings.TrimSpace(string(text))
	}
	return &RefusalError{Status: resp.StatusCode, Message: cmp.Or(document.Message, resp.Status)}
}

// NoAnswerError is the failure of a call that got no answer, or none that could be used.
type NoAnswerError struct {
	Node  string
	Cause error
}

func (e *NoAnswerError) Error() string   { return fmt.Sprintf("node %s: %v", e.Node, e.Cause) }
func (e *NoAnswerError) Unwrap() []error { return []error{errdefs.ErrUnavailable, e.Cause} }

// NoAnswer returns a [*NoAnswerError] that names the client's node.
func (c *Client) NoAnswer(cause error) error { return &NoAnswerError{Node: c.name(), Cause: cause} }

// Refused reports whether err is an engine's answer, and not the lack of one.
func Refused(err error) bool {
	_, ok := errors.AsType[*RefusalError](err)
	return ok
}

// OutcomeUnknown reports whether a call that failed with err may have been carried out all the same.
func OutcomeUnknown(err error) bool {
	return err != nil && !Refused(err) && !errors.Is(err, ErrUnreachable)
}
