// Package serve runs an HTTP server for as long as a context lasts, and then
// ends all that the server started. http.Server.Shutdown alone leaves hijacked connections open.
package serve

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// cutOffTimeout is how long a handler has to return after its request was cut off.
const cutOffTimeout = 2 * time.Second

// HTTP serves on the listeners until ctx ends or one of them fails. Requests in
// flight then have the grace period to finish. After it their contexts end and
// their connections are reset. HTTP waits for their handlers to return, but not
// for long: a handler that ignores both must not keep the process from ending.
//
// It sets the server's BaseContext, ConnContext and ErrorLog.
func HTTP(
	ctx context.Context, server *http.Server, grace time.Duration, log logrus.FieldLogger, listeners ...net.Listener,
) error {
	requests, cutRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cutRequests()
	busy := track(requests, server)
	server.ErrorLog = stdlog.New(errorLog{log}, "", 0)

	group, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}

	<-ctx.Done()
	defer time.AfterFunc(grace, cutRequests).Stop()
	giveUp := time.After(grace + cutOffTimeout)
	_ = server.Shutdown(requests) // The connections that this leaves open are cut by track.
	err := group.Wait()

	idle := make(chan struct{})
	go func() {
		busy.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-giveUp:
		log.Debug("Stopping without the requests that have not ended")
	}
	return err
}

type (
	connKey   struct{}
	cutOffKey struct{}
)

// IsCutOff reports whether the server has stopped, and has cut off the request's connection.
// The request's own context does not tell, since a client can end that too.
func IsCutOff(r *http.Request) bool {
	cutOff, ok := r.Context().Value(cutOffKey{}).(func() error)
	return ok && cutOff() != nil
}

// track derives the contexts of the server's requests from ctx, and counts its connections and its
// handlers. It must count both, since net/http forgets a connection once it is hijacked. When ctx
// ends the connections are reset, so that no peer mistakes a cut stream for a complete one.
func track(ctx context.Context, server *http.Server) *sync.WaitGroup {
	var busy sync.WaitGroup
	var mu sync.Mutex
	cancelAbort := map[net.Conn]func() bool{}
	abortAtEnd := func(conn net.Conn) func() bool { return context.AfterFunc(ctx, func() { tunnel.Abort(conn) }) }
	server.BaseContext = func(net.Listener) context.Context { return context.WithValue(ctx, cutOffKey{}, ctx.Err) }
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	follow := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if follow != nil {
			follow(conn, state)
		}
		mu.Lock()
		defer mu.Unlock()
		switch state {
		case http.StateNew:
			busy.Add(1)
			cancelAbort[conn] = abortAtEnd(conn)
		case http.StateHijacked, http.StateClosed:
			cancelAbort[conn]()
			delete(cancelAbort, conn)
			busy.Done()
		}
	}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		busy.Add(1)
		defer busy.Done()
		defer abortAtEnd(r.Context().Value(connKey{}).(net.Conn))()
		handler.ServeHTTP(w, r)
	})
	return &busy
}

// errorLog sends net/http's messages to Shoal's log.
type errorLog struct{ log logrus.FieldLogger }

func (e errorLog) Write(line []byte) (int, error) {
	message := strings.TrimSpace(string(line))
	if strings.HasPrefix(message, "http: TLS handshake error") {
		e.log.Debug(message) // Anyone who reaches the port can cause these.
	} else {
		e.log.Warn(message)
	}
	return len(line), nil
}
