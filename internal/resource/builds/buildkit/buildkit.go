// Package buildkit is a proxy between a BuildKit client and an engine. It tells the cluster about each build before
// the build reads an image, and again before the client hears that the build is done.
//
// Every gRPC call passes through unchanged. The few messages that matter are read by their field numbers, and not
// with BuildKit's generated types, so that Shoal depends on no version of BuildKit.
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

	// closeDelay is how long a client has to read the error after its engine has gone.
	closeDelay = time.Second
)

// Proxy serves clients from one engine.
type Proxy struct {
	// Node names the engine in errors.
	Node string
	// Begin is called at most once for each build, before the engine looks up the first image. It gets the build
	// arguments as key=value, and the tags that the client asks for. An error fails the build.
	Begin func(ctx context.Context, args, tags []string) (Write, error)
	// Lacking is called after Begin. A build that names one of these images fails.
	Lacking func() images.Lacking
	// Bring is called with the images that a build is about to use, if the client drives it
	// through the gateway. It reports whether it has copied any of them to the engine.
	Bring func(ctx context.Context, refs []string) bool
}

// Write is what the cluster keeps for a build that has begun. Both of its methods have returned before the client
// learns the build's outcome.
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
		return // the engine has hung up, so we close the client's connection too
	}
	defer upstream.Close()
	upstream.SetStateHook(func(conn *http.ClientConn) {
		if conn.Err() != nil {
			end(fmt.Errorf("node %s: the connection to its engine was lost", p.Node))
		}
	})

	l := &link{Proxy: p, engine: upstream, builds: map[string]*build{}, added: make(chan struct{})}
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
		ErrorLog: log.New(io.Discard, "", 0), // it would only report clients that disconnect abruptly
	}
	_ = server.Serve(&soleListener{conn: client}) // returns at once, while the connection goes on being served

	select {
	case <-hungUp:
	case <-ctx.Done():
		defer time.AfterFunc(closeDelay, func() { _ = client.Close() }).Stop()
		<-hungUp
	}
	end(nil)
	l.calls.Lock() // waits for the calls under way, and is never unlocked so that no more can start
}

// link is one client's connection, joined to one of the engine's.
type link struct {
	Proxy
	engine http.RoundTripper
	// calls is read-locked by each call. A WaitGroup would not do, since net/http
	// may start a handler after it has reported the connection closed.
	calls sync.RWMutex

	mu     sync.Mutex
	builds map[string]*build // the builds under way, by their refs
	added  chan struct{}     // closed and replaced whenever a build is added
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
		// These calls read no image, so they need not wait for the build to begin, and must not. A client that only
		// probes for capabilities makes no others, clients time out quickly on Ping, and Return ends a refused build.
	case strings.HasPrefix(method, gatewayService):
		serve = l.gateway
	}
	if err := serve(w, r); err != nil {
		writeStatus(w.Header(), "", err)
	}
}

// engineHost is the host in URLs for the engine. It is never dialled, since the connection is already open.
const engineHost = "engine:80"

func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// connect starts HTTP/2 on an open connection.
func connect(ctx context.Context, conn net.Conn) (*http.ClientConn, error) {
	transport := &http.Transport{
		Protocols:          onlyHTTP2(),
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableCompression: true,
	}
	return transport.NewClientConn(ctx, "http", engineHost)
}

// soleListener gives an http.Server a single connection to serve.
type soleListener struct {
	conn     net.Conn
	accepted bool
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	// The wrapper hides a *tls.Conn from the server, which would otherwise speak the HTTP/1.1 that TLS negotiated.
	return struct{ net.Conn }{l.conn}, nil
}

func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *soleListener) Close() error   { return nil }
