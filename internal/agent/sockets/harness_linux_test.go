package sockets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/agent/holder"
	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A host has a simulated engine, and one keeper after another. A link that no keeper closes stands for the holder.
type host struct {
	*Keeper
	t      *testing.T
	config Config
	engine *simengine.Engine
	server *httptest.Server
	stop   func()

	leased    atomic.Bool
	down      atomic.Bool // as the keeper sees the engine
	calls     atomic.Int64
	intercept atomic.Pointer[func(*http.Request) *http.Response]

	mu       sync.Mutex
	restarts []string // the IDs
}

func newHost(t *testing.T) *host {
	h := &host{t: t, engine: simengine.New(simengine.Options{Root: t.TempDir()}), stop: func() {}}
	h.engine.PreloadImages("busybox")
	h.server = httptest.NewServer(h.engine)
	log, _ := test.NewNullLogger()
	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	must(0, os.Mkdir(folder, 0o700))
	h.config = Config{
		Folder: filepath.Join(folder, "sockets"), Engine: h, LongestCreate: time.Hour, Proc: fstest.MapFS{}, Log: log,
		Holder:   holder.Attach(filepath.Join(folder, "holder.sock"), nil, log),
		HasLease: func(string) bool { return h.leased.Load() },
		Serve:    func(_ context.Context, path string, conn net.Conn) { _, _ = io.WriteString(conn, path) },
	}
	t.Cleanup(func() { h.stop(); h.config.Holder.Close(); h.engine.Close(); h.server.Close() })
	return h
}

// RoundTrip takes the keeper's calls.
func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	h.calls.Add(1)
	if h.down.Load() {
		return nil, errors.New("the engine is down")
	}
	if intercept := h.intercept.Load(); intercept != nil {
		if response := (*intercept)(r); response != nil {
			return response, nil
		}
	}
	if route, found := strings.CutSuffix(r.URL.Path, "/restart"); found {
		h.mu.Lock()
		h.restarts = append(h.restarts, filepath.Base(route))
		h.mu.Unlock()
	}
	r.URL.Host = h.server.Listener.Addr().String()
	return h.server.Client().Transport.RoundTrip(r)
}

func answer(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}
}

// start runs the next agent's keeper.
func (h *host) start() {
	h.stop()
	k := New(h.config)
	k.interval = 10 * time.Millisecond
	ctx, cancel := context.WithCancel(h.t.Context())
	var running sync.WaitGroup
	running.Go(func() { k.Run(ctx) })
	h.Keeper, h.stop = k, func() { cancel(); running.Wait() }
	<-k.started
}

// loseHolder stops the keeper, and leaves its sockets dead.
func (h *host) loseHolder() {
	h.stop()
	for _, name := range h.config.Holder.Names() {
		h.config.Holder.Drop(name)
	}
}

// docker calls the engine as a user would, and returns the ID in the answer.
func (h *host) docker(method, route, body string) string {
	h.t.Helper()
	request := must(http.NewRequest(method, h.server.URL+route, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response := must(h.server.Client().Do(request))
	defer response.Body.Close()
	var result struct{ ID, Message string }
	if _ = json.NewDecoder(response.Body).Decode(&result); response.StatusCode >= http.StatusBadRequest {
		h.t.Fatalf("%s %s: %s", method, route, result.Message)
	}
	return result.ID
}

// run starts a container that mounts a socket. More is further JSON for its configuration and its host configuration.
func (h *host) run(path, moreConfig, moreHost string) string {
	h.t.Helper()
	id := h.docker(http.MethodPost, "/containers/create", fmt.Sprintf(
		`{"Image":"busybox","Cmd":["top"]%s,"HostConfig":{"Binds":["%s:/s"]%s}}`, moreConfig, path, moreHost))
	h.act(id, "start")
	return id
}

func (h *host) act(id, action string) {
	h.t.Helper()
	h.docker(http.MethodPost, "/containers/"+id+"/"+action, "")
}

func (h *host) newSocket() string { return must(h.Open(h.t.Context())) }

// runWithSocket is run with a new socket, and returns once the keeper knows of the container.
func (h *host) runWithSocket(moreConfig, moreHost string) (id, path string) {
	h.t.Helper()
	path = h.newSocket()
	id = h.run(path, moreConfig, moreHost)
	await.Equal(h.t, "whether the container has been noticed", true, func() bool {
		return h.any(func(s *socket) bool { return s.path == path && len(s.users) > 0 })
	})
	return id, path
}

func (h *host) wantAnswer(path string) {
	h.t.Helper()
	conn := must(sockfile.Dial("unix", path))
	defer conn.Close()
	if got := string(must(io.ReadAll(conn))); got != path {
		h.t.Errorf("the socket at %s answers as %s", path, got)
	}
}

func (h *host) awaitFiles(count int) {
	h.t.Helper()
	await.Equal(h.t, "the number of files", count, func() int { return len(must(os.ReadDir(h.config.Folder))) })
}

// awaitRestarts waits until only so many revived sockets are unsettled, and checks which containers were restarted.
func (h *host) awaitRestarts(unsettled int, ids ...string) {
	h.t.Helper()
	await.Equal(h.t, "the number of unsettled sockets", unsettled, func() int {
		return len(must(filepath.Glob(filepath.Join(h.config.Folder, "*"+revivedSuffix))))
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	if got, want := fmt.Sprint(counted(h.restarts)), fmt.Sprint(counted(ids)); got != want {
		h.t.Errorf("restarts = %s, want %s", got, want)
	}
	h.restarts = nil
}

func counted(ids []string) map[string]int {
	counts := map[string]int{}
	for _, id := range ids {
		counts[id[:min(len(id), 12)]]++
	}
	return counts
}
