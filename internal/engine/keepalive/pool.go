// Package keepalive makes HTTP/1.1 calls to thousands of hosts, on connections that cost
// next to nothing while they are idle.
//
// An [net/http.Transport] keeps two goroutines and two buffers for each connection, and hands
// every call from one goroutine to another and back. Here the caller's own goroutine writes
// the request and reads the answer, with net/http's codecs. That suits only requests whose
// body is small and in memory: see [Suits].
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
)

const (
	maxIdlePerHost = 32
	// idleTimeout is longer than the pause between two calls to one of 10,000 hosts.
	idleTimeout = 10 * time.Minute
)

// Pool bounds the idle connections of all its hosts together. It is safe for concurrent use.
type Pool struct {
	limit func() int

	mu     sync.Mutex
	idle   list.List // of *idleConn, the longest idle first
	closed bool
}

// NewPool returns a pool that keeps as many idle connections as limit says at the time.
func NewPool(limit func() int) *Pool { return &Pool{limit: limit} }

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
	p.mu.Lock()
	p.closed = true
	surplus := p.trim(0)
	p.mu.Unlock()
	closeAll(surplus)
}

// Close ends the host's idle connections, and the host keeps no more after that. It does not block.
func (h *Host) Close() {
	h.pool.mu.Lock()
	surplus := h.idle
	for _, conn := range surplus {
		h.pool.idle.Remove(conn.place)
	}
	h.idle, h.closed = nil, true
	h.pool.mu.Unlock()
	closeAll(surplus)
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
		if isQuiet(conn.Conn) {
			return conn.Conn
		}
		abort(conn.Conn)
	}
}

func (h *Host) keep(conn net.Conn) {
	p, kept := h.pool, &idleConn{Conn: conn, host: h, since: time.Now()}
	surplus := []*idleConn{kept}
	p.mu.Lock()
	if !p.closed && !h.closed && len(h.idle) < maxIdlePerHost {
		kept.place, h.idle = p.idle.PushBack(kept), append(h.idle, kept)
		surplus = p.trim(p.limit())
	}
	p.mu.Unlock()
	closeAll(surplus)
}

// trim takes out what is over the limit, or has been idle too long. The caller holds p.mu.
func (p *Pool) trim(limit int) (surplus []*idleConn) {
	for p.idle.Len() > 0 {
		oldest, _ := p.idle.Front().Value.(*idleConn)
		if p.idle.Len() <= limit && time.Since(oldest.since) < idleTimeout {
			break
		}
		surplus = append(surplus, p.remove(oldest))
	}
	return surplus
}

func (p *Pool) remove(conn *idleConn) *idleConn {
	p.idle.Remove(conn.place)
	conn.host.idle = slices.DeleteFunc(conn.host.idle, func(other *idleConn) bool { return other == conn })
	return conn
}

func closeAll(conns []*idleConn) {
	for _, conn := range conns {
		abort(conn.Conn)
	}
}

// usualFileLimit is assumed if the system does not report a limit on open files.
const usualFileLimit = 4096

// Socket returns the connection beneath layers such as TLS.
func Socket(conn net.Conn) net.Conn {
	if layered, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return Socket(layered.NetConn())
	}
	return conn
}

// abort closes a connection without TLS's close_notify, which can block for seconds.
func abort(conn net.Conn) { _ = Socket(conn).Close() }

// isQuiet reports whether an idle connection is still open, and the server has sent nothing on it.
func isQuiet(conn net.Conn) bool {
	socket := Socket(conn)
	if quiet, known := peek(socket); known {
		return quiet
	}
	_ = socket.SetReadDeadline(time.Unix(1, 0)) // a closed pipe reports its end before it reports the deadline
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && socket.SetReadDeadline(time.Time{}) == nil
}
