package serve

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// start serves handler until ctx ends. The function it returns waits for HTTP.
func start(ctx context.Context, grace time.Duration, handler http.HandlerFunc, listeners ...net.Listener) func() error {
	log, _ := test.NewNullLogger()
	result := make(chan error, 1)
	go func() { result <- HTTP(ctx, &http.Server{Handler: handler}, grace, log, listeners...) }()
	return func() error { return <-result }
}

func request(t *testing.T, listener net.Listener, path string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, "GET "+path+" HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestRequestInFlightFinishes(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	listener, release := listen(t), make(chan struct{})
	wait := start(ctx, time.Hour, func(w http.ResponseWriter, r *http.Request) {
		stop()
		<-release
		if r.Context().Err() == nil {
			w.WriteHeader(http.StatusCreated)
		}
	}, listener)

	conn := request(t, listener, "/")
	await.Equal(t, "listening", false, func() bool {
		return listener.(*net.TCPListener).SetDeadline(time.Time{}) == nil
	})
	close(release)

	const want = "HTTP/1.0 201"
	if got, _ := io.ReadAll(io.LimitReader(conn, int64(len(want)))); string(got) != want {
		t.Errorf("answer = %q, want %q", got, want)
	}
	if err := wait(); err != nil {
		t.Error(err)
	}
}

func TestStreamsAreCutAndAwaited(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	listener := listen(t)
	var started sync.WaitGroup
	var ended atomic.Int32
	started.Add(2)
	wait := start(ctx, time.Millisecond, func(w http.ResponseWriter, r *http.Request) {
		defer ended.Add(1)
		if r.URL.Path == "/events" {
			started.Done()
			<-r.Context().Done()
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		started.Done()
		_, _ = io.Copy(io.Discard, conn)
	}, listener)

	request(t, listener, "/events")
	request(t, listener, "/attach")
	started.Wait()
	stop()
	if err := wait(); err != nil || ended.Load() != 2 {
		t.Errorf("HTTP returned %v with %d of 2 handlers ended", err, ended.Load())
	}
}

func TestStuckHandlerDoesNotPreventTheEnd(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	listener := listen(t)
	wait := start(ctx, 0, func(http.ResponseWriter, *http.Request) {
		stop()
		<-t.Context().Done()
	}, listener)

	request(t, listener, "/")
	if err := wait(); err != nil {
		t.Error(err)
	}
}

func TestOneFailedListenerEndsAll(t *testing.T) {
	broken := listen(t)
	_ = broken.Close()
	if start(t.Context(), 0, http.NotFound, listen(t), broken)() == nil {
		t.Error("no error")
	}
}
