// Package engine calls one Docker engine. A [Client] sends the calls, on connections from package keepalive. The rest
// of the package interprets the Engine API: its errors, and what it says of hosts, platforms, images, container states,
// limits and GPUs.
//
// The package remembers nothing about what an engine holds, and does not decide whether one is healthy. Package view
// does both, in an Engine that embeds a Client.
package engine

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/semaphore"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	dialTimeout = 5 * time.Second
	// slowCall is how long an answer may take before the client suspects the engine.
	slowCall = time.Second
	// fetchTimeout bounds a fetch whose caller set no deadline.
	fetchTimeout = 2 * time.Minute

	maxListSize   = 256 << 20 // room for a hundred thousand containers
	maxObjectSize = 32 << 20  // twice the largest request
	// A client reads only one answer at a time that is larger than usualAnswerSize, so that an engine which sends
	// many endless answers cannot fill the memory.
	usualAnswerSize = 1 << 20
	// uploadBuffer holds one of net/http's 32 KiB chunks, which then takes one write and not three.
	uploadBuffer = 40 << 10
)

// Call is a request to an engine.
type Call struct {
	Method string // GET if empty
	Path   string // without a version
	// Version is the API version wanted, MaxAPIVersion if empty. The engine gets the nearest one that it has,
	// and the client translates between the two.
	Version string
	Query   url.Values
	Header  http.Header
	Body    io.Reader
	// Length is the length of a Body that cannot tell its own. Some routes refuse a body of unknown length.
	Length int64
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

// isChange reports whether the call may change something. A WebSocket may, since it carries a container's input.
func (c Call) isChange() bool {
	return c.Method != "" && c.Method != http.MethodGet && c.Method != http.MethodHead || c.Header.Get("Upgrade") != ""
}

// Endpoint is where an engine can be reached.
type Endpoint struct {
	// Addr is the host and port that discovery gave.
	Addr string
	// Dial connects to Addr. That is the node's agent, which joins the connection to its engine's socket, or else the
	// TCP port of an engine that has no agent.
	Dial func(context.Context) (net.Conn, error)
}

func (e *Endpoint) dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := e.Dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return conn, nil
}

// dialForCalls returns a connection that drops its unsent data when it is closed, or when the manager dies.
// Otherwise the kernel keeps sending for minutes, and a node that returns from a partition gets a create or a start
// that no manager is waiting for.
func (e *Endpoint) dialForCalls(ctx context.Context) (net.Conn, error) {
	conn, err := e.dial(ctx)
	if socket, ok := tunnel.Socket(conn).(*net.TCPConn); ok {
		_ = socket.SetLinger(0) // fails only for a connection that has ended
	}
	return conn, err
}

// session is how calls reach an engine from one Connect to the next. It is replaced, never changed.
type session struct {
	endpoint Endpoint        // zero until the first Connect
	kept     *keepalive.Host // the open connections to the endpoint; it dials when none is idle
	api      APIRange        // zero until the first Negotiate

	// alive ends at Abandon. A Connect passes it on to the next session, so that calls under way survive a reconnect
	// for a lesser cause, such as a broken event stream.
	alive   context.Context
	abandon context.CancelCauseFunc
}

// Client calls one engine. It is safe for concurrent use.
//
// Each way to call builds on the one before: Do returns any answer, Open turns an error status into an error, and
// Fetch and its variants read the whole answer within a deadline. Hijack is for calls that become raw streams.
type Client struct {
	conns   *keepalive.Pool
	name    func() string
	suspect func()

	session     atomic.Pointer[session]
	largeAnswer *semaphore.Weighted // held while a large answer is read; unlike a mutex, it can be given up on
}

// NewClient returns a client whose calls fail until Connect. Errors call the node what name returns. The client
// calls suspect, which must not block, whenever a call is slow or gets no answer.
// Closing conns also ends the client's hijacked connections.
func NewClient(conns *keepalive.Pool, name func() string, suspect func()) *Client {
	c := &Client{conns: conns, name: name, suspect: suspect, largeAnswer: semaphore.NewWeighted(1)}
	alive, abandon := context.WithCancelCause(context.Background())
	abandon(ErrUnreachable)
	c.session.Store(&session{kept: conns.Host(nil), alive: alive, abandon: abandon})
	return c
}

// Do makes a call and returns the answer, whatever its status. It has no deadline, since a stop or a stream may
// rightly take hours. It fails if Abandon is called before the answer begins.
func (c *Client) Do(ctx context.Context, call Call) (*http.Response, error) {
	// A small body is read into memory, so that the call can use a kept connection.
	if call.Body != nil && 0 < call.Length && call.Length <= keepalive.MaxBodySize {
		body := make([]byte, call.Length)
		if _, err := io.ReadFull(call.Body, body); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		call.Body = bytes.NewReader(body)
	}
	return c.exchange(ctx, call, (*session).roundTrip)
}

// Open is Do for callers that want an error status as a [*RefusalError].
func (c *Client) Open(ctx context.Context, call Call) (*http.Response, error) {
	resp, err := c.Do(ctx, call)
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		return nil, refusalOf(resp)
	}
	return resp, err
}

// A sender writes a request to an engine and reads the head of the answer.
type sender func(*session, *http.Request) (*http.Response, error)

// exchange is the path that every call takes.
func (c *Client) exchange(ctx context.Context, call Call, send sender) (*http.Response, error) {
	session := c.session.Load()
	if session.endpoint.Dial == nil {
		return nil, c.NoAnswer(ErrUnreachable)
	}
	translation := session.translation(call)
	call, err := translation.request(call, c.name)
	if err != nil {
		return nil, err
	}
	callCtx, cancel := context.WithCancelCause(ctx)
	defer context.AfterFunc(session.alive, func() { cancel(context.Cause(session.alive)) })()
	defer time.AfterFunc(slowCall, c.suspect).Stop()

	req, err := session.request(callCtx, call, translation.used)
	if err != nil {
		cancel(err)
		return nil, err
	}
	if call.isChange() {
		trail.Visit(ctx, c.name())
	}
	resp, err := send(session, req)
	switch {
	case err != nil:
	case resp.Header.Get(agent.UnreachableHeader) != "":
		err = fmt.Errorf("%w: %s", ErrUnreachable, refusalOf(resp).Message)
	case resp.StatusCode < http.StatusContinue: // net/http accepts such a status, but panics when asked to relay it
		err = fmt.Errorf("its answer has the status %03d", resp.StatusCode)
	}
	if err != nil {
		err = cmp.Or(context.Cause(callCtx), err)
		cancel(err)
		if ctx.Err() == nil {
			c.suspect()
		}
		return nil, c.NoAnswer(err)
	}
	translation.header(resp.Header)
	resp.Body = &cancelOnClose{resp.Body, cancel}
	return resp, nil
}

func (s *session) request(ctx context.Context, call Call, version string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, call.Method, "", call.Body)
	if err != nil {
		return nil, err
	}
	path := call.Path
	if s.api.Max != "" && path != "/version" { // that call finds out the range, so it cannot assume one
		path = "/v" + version + path
	}
	req.URL = &url.URL{Scheme: "http", Host: "engine", Path: path, RawQuery: call.Query.Encode()}
	req.Host = s.endpoint.Addr
	if call.Body != nil && req.GetBody == nil && call.Length > 0 {
		req.ContentLength = call.Length
	}
	if call.Header != nil {
		req.Header = call.Header
	}
	return req, nil
}

// roundTrip sends an ordinary request on a kept connection. An upload, such as an image, gets a connection of its
// own, on which the answer can begin before the upload has ended.
func (s *session) roundTrip(req *http.Request) (*http.Response, error) {
	if keepalive.Suits(req) {
		return s.kept.RoundTrip(req)
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return s.endpoint.dialForCalls(ctx) }
	uploads := &http.Transport{
		DialContext: dial, WriteBufferSize: uploadBuffer, DisableKeepAlives: true, DisableCompression: true,
	}
	return uploads.RoundTrip(req)
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c *cancelOnClose) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}

// Fetch makes a call with a deadline and returns the whole answer.
func (c *Client) Fetch(ctx context.Context, call Call) ([]byte, error) {
	return fetch(ctx, c, call, maxObjectSize, func(body []byte) ([]byte, error) { return bytes.Clone(body), nil })
}

// FetchJSON is Fetch for a call that is answered with JSON. The result is well formed, and still encoded.
func (c *Client) FetchJSON(ctx context.Context, call Call) (gjson.Result, error) {
	return c.fetchJSON(ctx, call, maxListSize)
}

// FetchObject is FetchJSON for a call that is answered with an object.
func (c *Client) FetchObject(ctx context.Context, call Call) (gjson.Result, error) {
	answer, err := c.fetchJSON(ctx, call, maxObjectSize)
	if err == nil && !answer.IsObject() {
		return gjson.Result{}, c.NoAnswer(fmt.Errorf("the answer to %s is not a JSON object", call.Path))
	}
	return answer, err
}

// FetchCreated is FetchObject for a call that is answered with the "Id" of what it has made.
func (c *Client) FetchCreated(ctx context.Context, call Call) (gjson.Result, error) {
	answer, err := c.FetchObject(ctx, call)
	if err == nil && answer.Get("Id").Str == "" {
		return gjson.Result{}, c.NoAnswer(fmt.Errorf("the answer to %s has no ID", call.Path))
	}
	return answer, err
}

// ListByID makes a call that lists objects, and returns them by their "Id". It drops an object whose ID is
// malformed, since that ID could be taken for another object's name.
func (c *Client) ListByID(ctx context.Context, call Call) (map[string]gjson.Result, error) {
	list, err := c.FetchJSON(ctx, call)
	if err != nil {
		return nil, err
	}
	if !list.IsArray() {
		return nil, c.NoAnswer(fmt.Errorf("%s is not a JSON array", call.Path))
	}
	byID := map[string]gjson.Result{}
	for _, object := range list.ForEach {
		if id := object.Get("Id").Str; IsID(strings.TrimPrefix(id, "sha256:")) {
			byID[id] = object
		}
	}
	return byID, nil
}

// A Fetcher is a [*Client], or a type that embeds one.
type Fetcher interface{ self() *Client }

func (c *Client) self() *Client { return c }

// Decode makes a call with a deadline and decodes its JSON answer.
func Decode[T any](ctx context.Context, from Fetcher, call Call) (T, error) {
	return fetch(ctx, from.self(), call, maxListSize, func(body []byte) (value T, err error) {
		if err := rawjson.Decode(body, &value); err != nil {
			return value, fmt.Errorf("decode %s: %w", call.Path, err)
		}
		return value, nil
	})
}

func (c *Client) fetchJSON(ctx context.Context, call Call, limit int64) (gjson.Result, error) {
	return fetch(ctx, c, call, limit, func(body []byte) (gjson.Result, error) {
		if !rawjson.Valid(body) {
			return gjson.Result{}, fmt.Errorf("the answer to %s is not JSON", call.Path)
		}
		return c.session.Load().translation(call).answer(call, gjson.ParseBytes(body)), nil
	})
}

var answerBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// fetch reads an answer of less than limit bytes, and returns what parse makes of it. The bytes are reused once parse
// has returned.
func fetch[T any](ctx context.Context, c *Client, call Call, limit int64, parse func([]byte) (T, error)) (T, error) {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
	}
	var value T
	resp, err := c.Open(ctx, call)
	if err != nil {
		return value, err
	}
	defer resp.Body.Close()

	answer, _ := answerBuffers.Get().(*bytes.Buffer)
	defer func() {
		if answer.Reset(); answer.Cap() <= usualAnswerSize {
			answerBuffers.Put(answer)
		}
	}()
	body := &io.LimitedReader{R: resp.Body, N: usualAnswerSize}
	if _, err = answer.ReadFrom(body); err == nil && body.N == 0 {
		if c.largeAnswer.Acquire(ctx, 1) != nil {
			return value, c.NoAnswer(context.Cause(ctx))
		}
		defer c.largeAnswer.Release(1)
		body.N = limit - usualAnswerSize
		_, err = answer.ReadFrom(body)
	}
	switch {
	case err != nil:
	case body.N == 0:
		err = fmt.Errorf("its answer has reached the limit of %d MiB", limit>>20)
	default:
		value, err = parse(answer.Bytes())
	}
	if err != nil {
		return value, c.NoAnswer(err)
	}
	return value, nil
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

// Hijack makes a call on a connection of its own, which the engine may turn into a raw stream.
func (c *Client) Hijack(ctx context.Context, call Call) (_ *Hijacked, err error) {
	var h Hijacked
	if h.Response, err = c.exchange(ctx, call, h.send); err != nil {
		if h.Conn != nil {
			_ = h.Conn.Close()
		}
		return nil, err
	}
	// When the manager stops, the stream is aborted. An orderly close would end the command's input, and a command
	// that then exits normally would make a cut stream look complete.
	h.release = c.conns.AfterClose(func() { tunnel.Abort(h.Conn) })
	return &h, nil
}

func (h *Hijacked) send(s *session, req *http.Request) (*http.Response, error) {
	conn, err := s.endpoint.dial(req.Context())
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
}

// Timestamp returns a time as the parameters since and until take it.
func Timestamp(t time.Time) string { return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond()) }
