// Package buildkit stands between a BuildKit client and an engine, so that the
// cluster hears of each build before it reads an image and before it is reported
// done.
//
// Every gRPC call passes through unchanged. The few messages that matter are read
// by their field numbers, so no version of BuildKit is built in.
package buildkit

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images"
)

const (
	solveMethod  = "/moby.buildkit.v1.Control/Solve"
	statusMethod = "/moby.buildkit.v1.Control/Status"
	// The gateway is how a client that runs its own frontend, as buildx does, drives a build.
	gatewayService = "/moby.buildkit.v1.frontend.LLBBridge/"

	// farewell is how long a client has to read why its engine has gone.
	farewell = time.Second
)

// Proxy serves clients from one engine.
type Proxy struct {
	// Node names the engine in errors.
	Node string
	// Begin is called at most once a build, before the engine resolves its first
	// image, with its build arguments as key=value and the tags that the client
	// asks for. An error fails the build.
	Begin func(ctx context.Context, args, tags []string) (Write, error)
	// Lacking is called after Begin. A build that names one of these images fails.
	Lacking func() images.Lacking
	// Bring is called with the images that a build is about to use, if the client drives it
	// through the gateway. It reports whether the engine has been given any of them.
	Bring func(ctx context.Context, refs []string) bool
}

// Write is a build's hold on its tags. Both methods have returned by the time
// that the client learns the outcome.
type Write interface {
	// Record is called if the build has put an image in the engine's store.
	Record(ctx context.Context, origin images.Origin, tags ...string) error
	End()
}

// Serve passes calls from client to engine, which both speak HTTP/2, until one
// of them hangs up or ctx ends. It returns once both are closed and every call
// is over.
func (p Proxy) Serve(ctx context.Context, client, engine net.Conn) {
	defer client.Close()
	defer engine.Close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	upstream, err := connect(ctx, engine)
	if err != nil {
		return // the engine has hung up, and so the client is hung up on
	}
	defer upstream.Close()
	upstream.SetStateHook(func(conn *http.ClientConn) {
		if conn.Err() != nil {
			end(fmt.Errorf("node %s: the connection to its engine was lost", p.Node))
		}
	})

	l := &link{Proxy: p, engine: upstream, builds: newRoll()}
	hungUp := make(chan struct{})
	server := &http.Server{
		Handler:     l,
		Protocols:   onlyHTTP2(),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(hungUp)
			}
		},
		ErrorLog: log.New(io.Discard, "", 0), // it tells only of clients that left rudely
	}
	_ = server.Serve(&soleListener{conn: client}) // returns at once, and leaves the connection served

	select {
	case <-hungUp:
	case <-ctx.Done():
		defer time.AfterFunc(farewell, func() { _ = client.Close() }).Stop()
		<-hungUp
	}
	end(nil)
	l.calls.Lock() // never unlocked: it turns away the calls that start from now on
}

// link is one client's connection, joined to one of the engine's.
type link struct {
	Proxy
	engine http.RoundTripper
	builds *roll
	// calls is read-locked by each call. A WaitGroup would not do, since net/http
	// may start a handler after it has reported the connection closed.
	calls sync.RWMutex
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !l.calls.TryRLock() {
		return
	}
	defer l.calls.RUnlock()

	w.Header().Set("Content-Type", "application/grpc")
	serve := l.pass
	switch method := r.URL.Path; {
	case method == solveMethod:
		serve = l.solve
	case method == statusMethod:
		serve = l.status
	case method == gatewayService+"Ping", method == gatewayService+"Return":
		// These read no image. They are all that a probe for capabilities calls, a
		// client soon gives up on Ping, and Return must get through to end a refused build.
	case strings.HasPrefix(method, gatewayService):
		serve = l.gateway
	}
	if err := serve(w, r); err != nil {
		writeStatus(w.Header(), "", err)
	}
}
