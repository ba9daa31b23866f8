package engine_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A command that sees its input end may exit with 0, and that end could reach the client as a whole output.
func TestClosingThePoolCutsAStreamWithoutEndingItsInput(t *testing.T) {
	sim, inputEnded := simengine.New(simengine.Options{Name: "alpha"}), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/attach") {
			sim.ServeHTTP(w, r)
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 UPGRADED\r\n\r\n")
			_, err = io.Copy(io.Discard, conn)
		}
		inputEnded <- err
	}))
	pool, addr := engine.NewPool(engine.Policy{FailureLimit: 100}), server.Listener.Addr().String()
	e := pool.New("ID-A", "", addr, &recorder{t: t, containers: map[string]*engine.Container{}})
	e.Found(engine.Endpoint{Addr: addr, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}})
	var running sync.WaitGroup
	running.Go(func() { e.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		sim.Close()
		server.Close()
	})
	await.Equal(t, "the engine's health", true, e.Healthy)

	stream, err := e.Hijack(t.Context(), engine.Call{Method: http.MethodPost, Path: "/containers/db/attach"})
	must(t, err)
	defer stream.Close()
	pool.Close()
	if <-inputEnded == nil {
		t.Error("the input ended in order")
	}
}
