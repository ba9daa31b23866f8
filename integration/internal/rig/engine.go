package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// An Engine is a simulated engine on a TCP port.
type Engine struct {
	*simengine.Engine
	Addr netip.AddrPort
	Root string // its DockerRootDir, which exists once it has files or an agent

	t         *testing.T
	server    *http.Server
	listener  *net.TCPListener
	intercept atomic.Pointer[Interceptor]
}

// An Interceptor may answer a request in the engine's place, and reports whether it did.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Intercept puts a fault that the simulated engine lacks in front of it. Nil ends that.
func (e *Engine) Intercept(with Interceptor) { e.intercept.Store(&with) }

func (e *Engine) serve(w http.ResponseWriter, r *http.Request) {
	if with := e.intercept.Load(); with == nil || *with == nil || !(*with)(w, r) {
		e.ServeHTTP(w, r)
	}
}

// NewEngine starts an engine, with a root folder that goes with the test.
func NewEngine(t *testing.T, opts simengine.Options) *Engine {
	t.Helper()
	opts.Root = filepath.Join(os.TempDir(), "shoal-engine-"+rand.Text()) // most are never made
	e := &Engine{Engine: simengine.New(opts), Addr: NewAddress(t), Root: opts.Root, t: t}
	e.Listen()
	t.Cleanup(func() {
		e.Close()
		e.StopListening()
		_ = os.RemoveAll(e.Root)
	})
	return e
}

// NewEngines starts n engines that differ only in their names: n1, n2 and so on.
func NewEngines(t *testing.T, n int, opts simengine.Options) []*Engine {
	t.Helper()
	engines := make([]*Engine, n)
	for i := range engines {
		opts.Name = fmt.Sprint("n", i+1)
		engines[i] = NewEngine(t, opts)
	}
	return engines
}

// NodesURL is the DISCOVERY that lists the engines.
func NodesURL(engines ...*Engine) string {
	var addrs []string
	for _, e := range engines {
		addrs = append(addrs, e.Addr.String())
	}
	return "nodes://" + strings.Join(addrs, ",")
}

// StopListening cuts the engine's connections and refuses new ones. Its containers go on.
func (e *Engine) StopListening() {
	// A child that another test is starting holds a copy of the socket until its exec, so a close
	// alone may leave the port listening.
	if raw, err := e.listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RDWR) })
	}
	_ = e.server.Close()
}

// Listen undoes StopListening.
func (e *Engine) Listen() {
	e.t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(e.Addr))
	Check(e.t, err)
	server := &http.Server{Handler: http.HandlerFunc(e.serve)}
	e.server, e.listener = server, listener
	// Close would miss a listener that Serve has not yet been given.
	serving := make(chan struct{})
	server.BaseContext = func(net.Listener) context.Context {
		close(serving)
		return context.Background()
	}
	go func() { _ = server.Serve(listener) }()
	<-serving
}

// Direct returns a client that goes behind the manager's back.
func (e *Engine) Direct() *Client { return Dial(e.t, e.URL(), nil) }

// URL is the DOCKER_HOST of the engine.
func (e *Engine) URL() string { return "tcp://" + e.Addr.String() }
