package serve

import (
	"net"
	"net/http"
	"sync"
)

// Quota bounds the connections of each [Client], and with them its streams, so that a client which
// leaks them cannot use up the process's file descriptors. Several servers may share one Quota.
// netutil.LimitListener does not serve: it counts all clients together, and makes them wait.
type Quota struct {
	Max int
	// Refuse answers the request on a connection that is over the limit, and must close the connection.
	Refuse http.Handler

	mu     sync.Mutex
	conns  map[net.Conn]*countedConn
	counts map[string]int // by client
}

type countedConn struct {
	client   string
	hijacked bool // If set, net/http will not report its end, which comes when its handler returns.
}

// Enforce applies the quota to a server, before it is given to [HTTP].
func (q *Quota) Enforce(server *http.Server) {
	server.ConnState = q.follow
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(net.Conn)
		held := q.take(conn, r)
		if held == nil {
			q.Refuse.ServeHTTP(w, r)
			return
		}
		defer func() {
			if held.hijacked { // This goroutine set it, within Hijack, so no lock is needed.
				q.follow(conn, http.StateClosed)
			}
		}()
		handler.ServeHTTP(w, r)
	})
}

// take counts a connection at its first request, which is when its client is known.
func (q *Quota) take(conn net.Conn, r *http.Request) *countedConn {
	q.mu.Lock()
	defer q.mu.Unlock()
	if held := q.conns[conn]; held != nil {
		return held
	}
	client := Client(r)
	if q.counts[client] >= q.Max {
		return nil
	}
	if q.conns == nil {
		q.conns, q.counts = map[net.Conn]*countedConn{}, map[string]int{}
	}
	q.counts[client]++
	q.conns[conn] = &countedConn{client: client}
	return q.conns[conn]
}

// follow is the server's ConnState hook.
func (q *Quota) follow(conn net.Conn, state http.ConnState) {
	if state != http.StateHijacked && state != http.StateClosed {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch held := q.conns[conn]; {
	case held == nil:
	case state == http.StateHijacked:
		held.hijacked = true
	default:
		delete(q.conns, conn)
		if q.counts[held.client]--; q.counts[held.client] == 0 {
			delete(q.counts, held.client)
		}
	}
}
