package engine

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
)

const (
	dialTimeout = 5 * time.Second
	// uploadBuffer holds one of net/http's 32 KiB chunks, which is then one write and not three.
	uploadBuffer = 40 << 10
)

// idleLimit allows each engine one idle connection beside its event stream, and the busy
// ones more, so far as that leaves a fifth of the open files to clients.
func (p *Pool) idleLimit() int {
	const forBusy, least = 1024, 64
	engines := int(p.running.Load())
	return max(min(engines+forBusy, p.openFiles*4/5-engines), least)
}

// roundTrip gives an upload, such as an image, a connection of its own, on which the answer
// can begin before the upload has ended.
func (r *route) roundTrip(req *http.Request) (*http.Response, error) {
	if keepalive.Suits(req) {
		return r.calls.RoundTrip(req)
	}
	uploads := &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return r.endpoint.dialForCalls(ctx) },
		WriteBufferSize: uploadBuffer, DisableKeepAlives: true, DisableCompression: true,
	}
	return uploads.RoundTrip(req)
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

// dialForCalls returns a connection that drops what it has not sent when it is closed, or the
// manager dies. Otherwise the kernel keeps trying for minutes, and hands a node that returns
// from a partition a create or a start that nobody accounts for any more.
func (e *Endpoint) dialForCalls(ctx context.Context) (net.Conn, error) {
	conn, err := e.dial(ctx)
	if socket, ok := keepalive.Socket(conn).(*net.TCPConn); ok {
		_ = socket.SetLinger(0) // fails only for a connection that has ended
	}
	return conn, err
}
