package engine

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// slowCall is how long an answer may take before the engine is probed.
	slowCall = time.Second

	maxErrorSize = 64 << 10
)

// ErrUnreachable marks a call that is known not to have reached the engine.
var ErrUnreachable = errors.New("engine unreachable")

// RefusalError is an engine's answer with an error status.
type RefusalError struct {
	Status  int
	Message string
}

func (r *RefusalError) Error() string { return r.Message }

// Unwrap gives the refusal the class that its status stands for.
func (r *RefusalError) Unwrap() error { return errhttp.ToNative(r.Status) }

// Refused reports whether err is an engine's answer, and not the lack of one.
func Refused(err error) bool {
	_, ok := errors.AsType[*RefusalError](err)
	return ok
}

// OutcomeUnknown reports whether a call that failed with err may have been
// carried out all the same.
func OutcomeUnknown(err error) bool {
	return err != nil && !Refused(err) && !errors.Is(err, ErrUnreachable)
}

// Call is a request to an engine.
type Call struct {
	Method string // GET if empty
	Path   string // without a version
	// Version is the API version wanted, MaxAPIVersion if empty. The engine
	// gets the nearest one that it has.
	Version string
	Query   url.Values
	Header  http.Header
	Body    io.Reader
	// Length is that of a Body which cannot tell its own. Some routes refuse a
	// body of unknown length.
	Length int64
}

// isChange takes a WebSocket, which carries a container's input, for one too.
func (c Call) isChange() bool {
	return c.Method != "" && c.Method != http.MethodGet && c.Method != http.MethodHead || c.Header.Get("Upgrade") != ""
}

// WithJSON returns the call with an encoded document as its body.
func (c Call) WithJSON(document string) Call {
	c.Header = c.Header.Clone()
	if c.Header == nil {
		c.Header = http.Header{}
	}
	c.Header.Set("Content-Type", "application/json")
	c.Body, c.Length = strings.NewReader(document), 0
	return c
}

// Do makes a call and returns the answer, whatever its status. It has no
// deadline, since a stop or a stream may rightly take hours; it fails instead
// if the engine turns Unhealthy before the answer begins.
func (e *Engine) Do(ctx context.Context, call Call) (*http.Response, error) {
	if call.Body != nil && 0 < call.Length && call.Length <= keepalive.MaxBodySize { // too small for a connection of its own
		body := make([]byte, call.Length)
		if _, err := io.ReadFull(call.Body, body); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		call.Body = bytes.NewReader(body)
	}
	return e.exchange(ctx, call, (*route).roundTrip)
}

// Open is Do for callers that want an error status as a *RefusalError.
func (e *Engine) Open(ctx context.Context, call Call) (*http.Response, error) {
	resp, err := e.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return nil, refusalOf(resp)
	}
	return resp, nil
}

// Hijacked is an answer together with the connection that it came on.
type Hijacked struct {
	*http.Response
	Conn net.Conn
	// Reader holds what has been read from Conn beyond the answer's head.
	Reader *bufio.Reader

	release func() bool
}

// Close ends the connection.
func (h *Hijacked) Close() {
	h.release()
	_ = h.Conn.Close()
	_ = h.Body.Close()
}

// Hijack makes a call on a connection of its own, which the engine may turn
// into a raw stream.
func (e *Engine) Hijack(ctx context.Context, call Call) (*Hijacked, error) {
	var h Hijacked
	resp, err := e.exchange(ctx, call, func(r *route, req *http.Request) (*http.Response, error) { //nolint:bodyclose // Hijacked.Close does
		conn, err := r.endpoint.dial(req.Context())
		if err != nil {
			return nil, err
		}
		source := &io.LimitedReader{R: conn, N: keepalive.MaxHeadSize}
		defer func() { source.N = math.MaxInt64 }()
		h.Conn, h.Reader = conn, bufio.NewReader(source)
		defer context.AfterFunc(req.Context(), func() { _ = conn.Close() })()
		if err := req.Write(conn); err != nil {
			return nil, err
		}
		return http.ReadResponse(h.Reader, req)
	})
	if err != nil {
		if h.Conn != nil {
			_ = h.Conn.Close()
		}
		return nil, err
	}
	h.Response = resp
	// An orderly close would end the input, and the command could answer that with an orderly end.
	h.release = context.AfterFunc(e.pool.open, func() { tunnel.Abort(h.Conn) })
	return &h, nil
}

// exchange sends a call with send, and keeps an eye on the engine meanwhile.
func (e *Engine) exchange(ctx context.Context, call Call, send func(*route, *http.Request) (*http.Response, error)) (*http.Response, error) {
	route := e.route.Load()
	if route == nil {
		return nil, e.noAnswer(ErrUnreachable)
	}
	callCtx, cancel := context.WithCancelCause(ctx)
	defer context.AfterFunc(route.alive, func() { cancel(context.Cause(route.alive)) })()
	defer time.AfterFunc(slowCall, func() { signal(e.suspect) }).Stop()

	req, err := route.request(callCtx, call)
	if err != nil {
		cancel(err)
		return nil, err
	}
	if call.isChange() {
		trail.Visit(ctx, e.Name())
	}
	resp, err := send(route, req)
	switch {
	case err != nil:
	case resp.Header.Get(agent.UnreachableHeader) != "":
		err = fmt.Errorf("%w: %s", ErrUnreachable, refusalOf(resp).Message)
	case resp.StatusCode < http.StatusContinue: // net/http reads such a status, and panics if it is to pass it on
		err = fmt.Errorf("its answer has the status %03d", resp.StatusCode)
	}
	if err != nil {
		err = cmp.Or(context.Cause(callCtx), err)
		cancel(err)
		if ctx.Err() == nil {
			signal(e.suspect)
		}
		return nil, e.noAnswer(err)
	}
	resp.Body = &cancelOnClose{resp.Body, cancel}
	return resp, nil
}

func (r *route) request(ctx context.Context, call Call) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, call.Method, "", call.Body)
	if err != nil {
		return nil, err
	}
	path := call.Path
	if r.api.Max != "" && path != "/version" { // which is how the range is learnt
		path = "/v" + r.api.nearest(cmp.Or(call.Version, MaxAPIVersion)) + path
	}
	req.URL = &url.URL{Scheme: "http", Host: "engine", Path: path, RawQuery: call.Query.Encode()}
	req.Host = r.endpoint.Addr
	if call.Body != nil && req.GetBody == nil && call.Length > 0 {
		req.ContentLength = call.Length
	}
	if call.Header != nil {
		req.Header = call.Header
	}
	return req, nil
}

// refusalOf consumes an answer with an error status.
func refusalOf(resp *http.Response) *RefusalError {
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // what arrived is all there is to say
	var document struct{ Message string }
	if json.Unmarshal(text, &document) != nil {
		document.Message = strings.TrimSpace(string(text))
	}
	return &RefusalError{Status: resp.StatusCode, Message: cmp.Or(document.Message, resp.Status)}
}

// silence is the failure of a call that got no whole answer.
type silence struct {
	node  string
	cause error
}

func (s *silence) Error() string   { return fmt.Sprintf("node %s: %v", s.node, s.cause) }
func (s *silence) Unwrap() []error { return []error{errdefs.ErrUnavailable, s.cause} }

func (e *Engine) noAnswer(cause error) error {
	status := e.Status()
	return &silence{node: cmp.Or(status.Name, status.Addr), cause: cause}
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c *cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}
