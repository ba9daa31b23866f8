package serve

import (
	"net"
	"net/http"
	"sync"
)

// Quota bounds the connections of each [Client], and with them its streams, so that one which
// leaks them cannot use up the process's files. Several servers may share one.
type Quota struct {
	Max int
	// Refuse answers a request on a connection too many, and closes it.
	Refuse http.Handler

	mu     sync.Mutex
	shares map[net.Conn]*share
	counts map[string]int // by client
}

type share struct {
	client   string
	hijacked bool // so net/http will not tell of its end, which comes with its handler's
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
			if held.hijacked { // set by this goroutine, within Hijack
				q.follow(conn, http.StateClosed)
			}
		}()
		handler.ServeHTTP(w, r)
	})
}

// take counts a connection at its first request, which is when its client is known.
func (q *Quota) take(conn net.Conn, r *http.Request) *share {
	q.mu.Lock()
	defer q.mu.Unlock()
	if held := q.shares[conn]; held != nil {
		return held
	}
	client := Client(r)
	if q.counts[client] >= q.Max {
		return nil
	}
	if q.shares == nil {
		q.shares, q.counts = map[net.Conn]*share{}, map[string]int{}
	}
	q.counts[client]++
	q.shares[conn] = &share{client: client}
	return q.shares[conn]
}

func (q *Quota) follow(conn net.Conn, state http.ConnState) {
	if state != http.StateHijacked && state != http.StateClosed {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch held := q.shares[conn]; {
	case held == nil:
	case state == http.StateHijacked:
		held.hijacked = true
	default:
		delete(q.shares, conn)
		if q.counts[held.client]--; q.counts[held.client] == 0 {
			delete(q.counts, held.client)
		}
	}
}
