// Package keepalive makes HTTP/1.1 calls to thousands of hosts, on connections that cost
// next to nothing while they are idle.
//
// An [net/http.Transport] keeps two goroutines and two buffers for each connection, and hands
// every call from one goroutine to another and back. Here the caller's own goroutine writes
// the request and reads the answer, with net/http's codecs. That suits only requests whose
// body is small and in memory: see [Suits].
//
// Connections are aborted and not closed in order, since TLS's close_notify can block for seconds.
package keepalive

import (
	"container/list"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	maxIdlePerHost = 32
	// idleTimeout is longer than the pause between two calls to one of 10,000 hosts.
	idleTimeout = 10 * time.Minute
)

// Pool bounds the idle connections of all its hosts together. It is safe for concurrent use.
type Pool struct {
	limit func() int
	open  context.Context // ends at Close
	close context.CancelFunc

	mu   sync.Mutex
	idle list.List // of *idleConn, the longest idle first
}

// NewPool returns a pool that keeps as many idle connections as limit says at the time.
func NewPool(limit func() int) *Pool {
	open, cancel := context.WithCancel(context.Background())
	return &Pool{limit: limit, open: open, close: cancel}
}

// AfterClose runs f in its own goroutine once the pool is closed, unless stop is called first.
func (p *Pool) AfterClose(f func()) (stop func() bool) { return context.AfterFunc(p.open, f) }

// Host makes calls to one server, and keeps its idle connections.
type Host struct {
	pool *Pool
	dial func(context.Context) (net.Conn, error)

	idle   []*idleConn // the longest idle first; guarded by pool.mu, like closed
	closed bool
}

type idleConn struct {
	net.Conn
	host  *Host
	since time.Time
	place *list.Element
}

// Host returns a host that shares no connection with any other.
func (p *Pool) Host(dial func(context.Context) (net.Conn, error)) *Host {
	return &Host{pool: p, dial: dial}
}

// Close ends the idle connections. The pool keeps no more after that.
func (p *Pool) Close() {
	p.close()
	p.mu.Lock()
	surplus := p.trim(0)
	p.mu.Unlock()
	tunnel.Abort(surplus...)
}

// Close ends the host's idle connections, and the host keeps no more after that. It does not block.
func (h *Host) Close() {
	var surplus []net.Conn
	h.pool.mu.Lock()
	h.closed = true
	for len(h.idle) > 0 {
		surplus = append(surplus, h.pool.remove(h.idle[0]))
	}
	h.pool.mu.Unlock()
	tunnel.Abort(surplus...)
}

// take returns the connection that was used last and is still open, or nil.
func (h *Host) take() net.Conn {
	for {
		h.pool.mu.Lock()
		if len(h.idle) == 0 {
			h.pool.mu.Unlock()
			return nil
		}
		conn := h.pool.remove(h.idle[len(h.idle)-1])
		h.pool.mu.Unlock()
		if isQuiet(conn) {
			return conn
		}
		tunnel.Abort(conn)
	}
}

func (h *Host) keep(conn net.Conn) {
	p, kept := h.pool, &idleConn{Conn: conn, host: h, since: time.Now()}
	surplus := []net.Conn{conn}
	p.mu.Lock()
	if p.open.Err() == nil && !h.closed && len(h.idle) < maxIdlePerHost {
		kept.place, h.idle = p.idle.PushBack(kept), append(h.idle, kept)
		surplus = p.trim(p.limit())
	}
	p.mu.Unlock()
	tunnel.Abort(surplus...)
}

// trim takes out what is over the limit, or has been idle too long. The caller holds p.mu.
func (p *Pool) trim(limit int) (surplus []net.Conn) {
	for p.idle.Len() > 0 {
		oldest, _ := p.idle.Front().Value.(*idleConn)
		if p.idle.Len() <= limit && time.Since(oldest.since) < idleTimeout {
			break
		}
		surplus = append(surplus, p.remove(oldest))
	}
	return surplus
}

func (p *Pool) remove(conn *idleConn) net.Conn {
	p.idle.Remove(conn.place)
	conn.host.idle = slices.DeleteFunc(conn.host.idle, func(other *idleConn) bool { return other == conn })
	return conn.Conn
}

// usualFileLimit is assumed if the system does not report a limit on open files.
const usualFileLimit = 4096

// isQuiet reports whether an idle connection is still open, and the server has sent nothing on it.
func isQuiet(conn net.Conn) bool {
	socket := tunnel.Socket(conn)
	if quiet, known := peek(socket); known {
		return quiet
	}
	_ = socket.SetReadDeadline(time.Unix(1, 0)) // a closed pipe reports its end before it reports the deadline
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && socket.SetReadDeadline(time.Time{}) == nil
}
