package keepalive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// MaxBodySize is how much a socket accepts whether or not the server reads. So a server that answers early cannot
	// block the writing of a body of this size.
	MaxBodySize = 64 << 10
	// MaxHeadSize keeps a server from filling the memory with one endless header.
	MaxHeadSize = 1 << 20
)

var (
	writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}
	readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

	errHugeHead = errors.New("the answer's head is over 1 MiB")
)

// Suits reports whether a Host can send req.
func Suits(req *http.Request) bool {
	return req.Body == nil || req.GetBody != nil && req.ContentLength <= MaxBodySize
}

// RoundTrip sends a request that [Suits]. If a kept connection turns out to be broken, it
// tries another, unless the server may have acted on the request.
func (h *Host) RoundTrip(req *http.Request) (*http.Response, error) {
	for ctx := req.Context(); ; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		c, err := h.connect(ctx)
		if err != nil {
			return nil, err
		}
		resp, repeatable, err := c.exchange(req)
		if err == nil {
			return resp, nil
		}
		_ = c.Close()
		if !c.reused || !repeatable {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// A call holds a connection until its answer has been read. It serves as the answer's body.
type call struct {
	ctx    context.Context
	host   *Host
	conn   net.Conn
	reused bool
	// unwatch keeps the end of ctx from closing conn, and reports whether it was in time.
	unwatch func() bool

	source   io.LimitedReader // conn
	reader   *bufio.Reader
	body     io.Reader
	reusable bool
	outcome  error       // of the last Read, which would otherwise follow a failure with io.EOF
	ended    atomic.Bool // Close may be called beside Read
}

func (h *Host) connect(ctx context.Context) (c *call, err error) {
	c = &call{ctx: ctx, host: h, conn: h.take()}
	if c.reused = c.conn != nil; !c.reused {
		if c.conn, err = h.dial(ctx); err != nil {
			return nil, err
		}
	}
	c.unwatch = context.AfterFunc(ctx, func() { tunnel.Abort(c.conn) })
	return c, nil
}

func (c *call) exchange(req *http.Request) (resp *http.Response, repeatable bool, err error) {
	if err := c.send(req); err != nil {
		return nil, true, err // a server does not act on an incomplete request
	}
	c.source = io.LimitedReader{R: c.conn, N: MaxHeadSize}
	c.reader, _ = readers.Get().(*bufio.Reader)
	c.reader.Reset(&c.source)
	if _, err := c.reader.Peek(1); err != nil {
		return nil, req.Method == http.MethodGet || req.Method == http.MethodHead, err
	}
	for resp == nil || resp.StatusCode < http.StatusOK && resp.StatusCode != http.StatusSwitchingProtocols {
		// The answer's body is never closed, since that would wait for the end of a stream.
		if resp, err = http.ReadResponse(c.reader, req); c.source.N == 0 {
			return nil, false, errHugeHead
		} else if err != nil {
			return nil, false, err
		}
	}
	c.source.N = 1<<63 - 1
	c.body, c.reusable = resp.Body, !resp.Close && resp.StatusCode >= http.StatusOK
	if resp.Body == http.NoBody {
		c.finish()
	} else {
		resp.Body = c
	}
	return resp, false, nil
}

func (c *call) send(req *http.Request) (err error) {
	if req.Body != nil { // an earlier try may have read it
		if req.Body, err = req.GetBody(); err != nil {
			return err
		}
	}
	w, _ := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	defer w.Reset(nil)
	w.Reset(c.conn)
	if err := req.Write(w); err != nil {
		return err
	}
	return w.Flush()
}

func (c *call) Read(p []byte) (int, error) {
	if c.outcome != nil {
		return 0, c.outcome
	}
	n, err := c.body.Read(p)
	switch {
	case err == io.EOF: //nolint:errorlint // a Reader returns it bare
		c.finish()
	case err != nil:
		err = cmp.Or(context.Cause(c.ctx), err)
	}
	c.outcome = err
	return n, err
}

// finish returns the connection to the host once the whole answer has been read, or closes it if it cannot be reused.
func (c *call) finish() {
	clean := c.reusable && c.reader.Buffered() == 0
	c.reader.Reset(nil)
	readers.Put(c.reader)
	c.reader, c.body = nil, nil
	switch {
	case c.ended.Swap(true):
	case c.unwatch() && clean:
		c.host.keep(c.conn)
	default:
		tunnel.Abort(c.conn)
	}
}

// Close gives up on what has not been read.
func (c *call) Close() error {
	if !c.ended.Swap(true) {
		c.unwatch()
		tunnel.Abort(c.conn)
	}
	return nil
}
