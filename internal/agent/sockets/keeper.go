// Package sockets keeps the unix sockets that containers mount in place of their engine's.
//
// The folder is the only record: each socket is a file there, with a random name. A socket lasts until no container of
// the engine mounts it. Its listener outlives the agent in the holder. If the holder has gone too, as after a reboot,
// the socket is revived: a new file takes the dead one's place, and containers that have the old are restarted.
package sockets

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/agent/holder"
	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// maxSockets is how many sockets a node can have.
	maxSockets = 4096
	// maxConnections is how many connections of one socket are served at a time. Further ones wait in its backlog.
	maxConnections = 1024
	// acceptRetry is the wait after an accept has failed, as it does while the process has no descriptor to spare.
	acceptRetry = 100 * time.Millisecond
	// heldPrefix sets the names of sockets apart from the holder's others.
	heldPrefix = "socket/"
)

// Config describes a Keeper.
type Config struct {
	// Folder is an absolute path, and has nothing but the sockets. It need not exist, but its parent must.
	Folder string
	Engine http.RoundTripper
	// EngineSocket is the file whose owner and mode the sockets get. It is empty for an engine that listens on TCP.
	EngineSocket string
	Holder       *holder.Link
	// Serve is given each connection to the socket at path, and returns when it is done with it.
	Serve func(ctx context.Context, path string, conn net.Conn)
	// LongestCreate is how long a new socket waits for its container.
	LongestCreate time.Duration
	// HasLease reports whether a fenced container may run for now.
	HasLease func(id string) bool
	// Proc is the host's /proc.
	Proc fs.FS
	Log  logrus.FieldLogger
}

// A Keeper has the sockets of one node. It is safe for concurrent use.
type Keeper struct {
	config      Config
	limit       int                  // maxSockets, but for tests
	interval    time.Duration        // tendInterval, but for tests
	sharesFiles atomic.Pointer[bool] // nil until the engine has said
	started     chan struct{}        // closed once running is set and the earlier sockets are known
	running     context.Context      // Run's
	opened      pace.Broadcast
	reviewDue   chan struct{}
	goroutines  sync.WaitGroup
	warning     rate.Sometimes

	mu      sync.Mutex         // guards sockets and their fields; never held across an engine call
	sockets map[string]*socket // by path
}

type socket struct {
	path   string
	opened time.Time
	stop   context.CancelFunc // ends its listener and its connections; nil while it does not listen
	access access             // what it was last given
	// users has the IDs of the containers that were last seen to mount it. It is empty until one has been seen.
	users []string
	// revived is when it took the place of a dead one. It is zero once no container can be left with that.
	revived time.Time
}

func (s *socket) heldName() string { return heldPrefix + filepath.Base(s.path) }

// New returns a keeper, which does nothing until Run.
func New(config Config) *Keeper {
	return &Keeper{
		config: config, limit: maxSockets, interval: tendInterval, started: make(chan struct{}),
		reviewDue: make(chan struct{}, 1), warning: rate.Sometimes{Interval: time.Minute}, sockets: map[string]*socket{},
	}
}

// Run serves the sockets until ctx ends, and then leaves them to the holder. While there are none, it leaves the engine
// alone.
func (k *Keeper) Run(ctx context.Context) {
	k.running = ctx
	k.resume()
	close(k.started)
	k.goroutines.Go(func() {
		for k.awaitAny(ctx) && pace.Pause(ctx, k.interval) {
			k.tend()
		}
	})
	for k.awaitAny(ctx) {
		if k.followEngine(ctx) != nil {
			pace.Pause(ctx, k.interval) // Others report an engine that is down.
		}
	}
	k.count() // Once the lock has been free, no Open is left to start a goroutine.
	k.goroutines.Wait()
}

// awaitAny returns true once there is a socket, or false when ctx has ended.
func (k *Keeper) awaitAny(ctx context.Context) bool {
	return k.opened.Await(ctx, func() bool { return k.count() > 0 }) == nil
}

func (k *Keeper) count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.sockets)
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
	path, err := k.add()
	if err != nil {
		return "", err
	}
	// After a power cut, the file is all that tells of the socket.
	return path, errors.Join(datadir.SyncFolder(k.config.Folder), datadir.SyncFolder(filepath.Dir(k.config.Folder)))
}

func (k *Keeper) add() (path string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.running.Err() != nil:
		return "", errors.New("it is stopping")
	case len(k.sockets) >= k.limit:
		return "", fmt.Errorf("it has %d, which is the limit: remove containers that mount the Docker socket", k.limit)
	}
	s := &socket{path: filepath.Join(k.config.Folder, rand.Text()), opened: time.Now()}
	if err := k.listen(s, func() {}); err != nil {
		return "", err
	}
	k.sockets[s.path] = s
	k.opened.Announce()
	return s.path, nil
}

// listen puts a new file at a socket's path, calls beforeHolding, and serves it. The caller holds k.mu.
func (k *Keeper) listen(s *socket, beforeHolding func()) error {
	if err := os.Mkdir(k.config.Folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	s.access = k.accessFor(s.path)
	listener, err := sockfile.Listen("unix", s.path, s.access.apply)
	if err != nil {
		return err
	}
	beforeHolding()
	if err := k.config.Holder.Put(s.heldName(), listener); err != nil {
		_ = listener.Close()
		return err
	}
	k.serve(s, listener)
	return nil
}

// remove ends a socket for good. The caller holds k.mu.
func (k *Keeper) remove(s *socket) {
	if s.stop != nil {
		s.stop()
	}
	delete(k.sockets, s.path)
	if err := errors.Join(os.RemoveAll(s.path), os.RemoveAll(s.path+revivedSuffix)); err != nil {
		k.config.Log.WithError(err).Warn("Cannot remove the socket of a container that has gone")
	}
	k.config.Holder.Drop(s.heldName())
}

// serve accepts a socket's connections until its stop is called or the keeper ends. The caller holds k.mu.
func (k *Keeper) serve(s *socket, listener net.Listener) {
	ctx, stop := context.WithCancel(k.running)
	s.stop = stop
	k.goroutines.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	k.goroutines.Go(func() { k.accept(ctx, s.path, listener) })
}

func (k *Keeper) accept(ctx context.Context, path string, listener net.Listener) {
	for slots := make(chan struct{}, maxConnections); ctx.Err() == nil; {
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
