// Package sockets keeps the unix sockets that containers mount in place of their engine's.
package sockets

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// Max is how many sockets a node can have.
	Max = 4096
	// maxConnections is how many connections of one socket are served at a time. Further ones wait in its backlog.
	maxConnections = 1024
	// acceptRetry is the wait after an accept has failed, as it does while the process has no descriptor to spare.
	acceptRetry = 100 * time.Millisecond
)

// Config describes a Keeper.
type Config struct {
	// Folder is an absolute path, and has nothing but the sockets. It need not exist.
	Folder string
	Engine http.RoundTripper
	// EngineSocket is the file whose owner and mode the sockets get. It is empty for an engine that listens on TCP.
	EngineSocket string
	// Serve is given each connection to the socket at path, and returns when it is done with it.
	Serve func(ctx context.Context, path string, conn net.Conn)
	Log   logrus.FieldLogger
}

// A Keeper has the sockets of one node. It is safe for concurrent use.
type Keeper struct {
	config      Config
	sharesFiles atomic.Pointer[bool] // nil until the engine has said
	started     chan struct{}        // closed once running is set
	running     context.Context      // Run's
	goroutines  sync.WaitGroup

	mu      sync.Mutex // guards sockets; never held across an engine call
	sockets map[string]*socket
}

type socket struct{ path string }

// New returns a keeper, which does nothing until Run.
func New(config Config) *Keeper {
	return &Keeper{config: config, started: make(chan struct{}), sockets: map[string]*socket{}}
}

// Run serves the sockets until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	k.running = ctx
	close(k.started)
	<-ctx.Done()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.goroutines.Wait()
}

// Open listens on a new socket, and returns its path.
func (k *Keeper) Open(ctx context.Context) (string, error) {
	if err := k.CheckSight(ctx); err != nil {
		return "", err
	}
	select {
	case <-k.started:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.running.Err() != nil:
		return "", errors.New("it is stopping")
	case len(k.sockets) >= Max:
		return "", fmt.Errorf("it has %d sockets, which is the limit: remove containers that mount the Docker socket", Max)
	}
	if err := os.MkdirAll(k.config.Folder, 0o700); err != nil {
		return "", err
	}
	s := &socket{path: filepath.Join(k.config.Folder, rand.Text())}
	listener, err := sockfile.Listen("unix", s.path, k.accessFor(s.path).apply)
	if err != nil {
		return "", err
	}
	k.sockets[s.path] = s
	k.goroutines.Go(func() { k.accept(k.running, s.path, listener) })
	return s.path, nil
}

// accept serves a socket until ctx ends, and then closes the listener.
func (k *Keeper) accept(ctx context.Context, path string, listener net.Listener) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for slots := make(chan struct{}, maxConnections); ; {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		conn, err := listener.Accept()
		if err != nil {
			<-slots
			pace.Pause(ctx, acceptRetry)
			continue
		}
		k.goroutines.Go(func() {
			defer func() { _, _ = conn.Close(), <-slots }()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			k.config.Serve(ctx, path, conn)
		})
	}
}
