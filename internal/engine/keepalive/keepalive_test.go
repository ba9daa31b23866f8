package keepalive_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// server counts the connections that it has had, and those that are open.
type server struct {
	*httptest.Server
	*keepalive.Host
	dialled, open atomic.Int64
}

func newPool(t *testing.T, limit int) *keepalive.Pool {
	t.Helper()
	pool := keepalive.NewPool(func() int { return limit })
	t.Cleanup(pool.Close)
	return pool
}

func serve(t *testing.T, pool *keepalive.Pool, handler http.HandlerFunc) *server {
	t.Helper()
	s := &server{Server: httptest.NewUnstartedServer(handler)}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.open.Add(map[http.ConnState]int64{http.StateNew: +1, http.StateClosed: -1}[state])
	}
	s.Start()
	t.Cleanup(s.Server.Close)
	s.Host = pool.Host(func(ctx context.Context) (net.Conn, error) {
		s.dialled.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", s.Listener.Addr().String())
	})
	return s
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func (s *server) begin(ctx context.Context, method, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return s.RoundTrip(req)
}

func (s *server) call(ctx context.Context, method, body string) (string, error) {
	resp, err := s.begin(ctx, method, body)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return string(answer), err
}

func (s *server) expectEcho(t *testing.T, body string) {
	t.Helper()
	if got, err := s.call(t.Context(), http.MethodPost, body); got != body || err != nil {
		t.Fatalf("got %q, %v; want %q", got, err, body)
	}
}

func (s *server) expectDials(t *testing.T, want int64) {
	t.Helper()
	if got := s.dialled.Load(); got != want {
		t.Errorf("dialled %d times, want %d", got, want)
	}
}

func TestCallsShareAConnection(t *testing.T) {
	s := serve(t, newPool(t, 8), echo)
	for _, body := range []string{"one", "", strings.Repeat("chunked ", 1000), "three"} {
		s.expectEcho(t, body)
	}
	s.expectDials(t, 1)
}

func TestConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	s := serve(t, newPool(t, 8), echo)
	s.expectEcho(t, "one")
	s.CloseClientConnections()
	await.Equal(t, "open connections", 0, s.open.Load)
	s.expectEcho(t, "two")
	s.expectDials(t, 2)
}

func TestOnlyAReadIsRepeatedWhenItsAnswerIsLost(t *testing.T) {
	for method, wantCalls := range map[string]int64{http.MethodGet: 3, http.MethodPost: 2, http.MethodDelete: 2} {
		var calls atomic.Int64
		s := serve(t, newPool(t, 8), func(http.ResponseWriter, *http.Request) {
			if calls.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		})
		s.expectEcho(t, "")
		_, err := s.call(t.Context(), method, "")
		if got := calls.Load(); got != wantCalls || (err == nil) != (method == http.MethodGet) {
			t.Errorf("%s: %d calls and %v, want %d calls", method, got, err, wantCalls)
		}
	}
}

func TestStreamEndsWithItsContextOrItsBody(t *testing.T) {
	s := serve(t, newPool(t, 8), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	cause := errors.New("no longer wanted")
	for _, byContext := range []bool{true, false} {
		ctx, cancel := context.WithCancelCause(t.Context())
		resp, err := s.begin(ctx, http.MethodGet, "")
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewReader(resp.Body)
		if line, err := lines.ReadString('\n'); line != "first\n" {
			t.Fatalf("got %q, %v", line, err)
		}
		if byContext {
			go cancel(cause)
		} else {
			go resp.Body.Close()
		}
		if _, err := lines.ReadByte(); err == nil || errors.Is(err, io.EOF) || errors.Is(err, cause) != byContext {
			t.Errorf("the stream ended with %v", err)
		}
		await.Equal(t, "open connections", 0, s.open.Load)
		_ = resp.Body.Close()
		cancel(nil)
	}
}

func TestLongestIdleConnectionMakesRoom(t *testing.T) {
	pool := newPool(t, 2)
	first, second, third := serve(t, pool, echo), serve(t, pool, echo), serve(t, pool, echo)
	for _, s := range []*server{first, second, first, third, first} {
		s.expectEcho(t, "hello")
	}
	await.Equal(t, "the second's connections", 0, second.open.Load)
	first.expectDials(t, 1)
}

func TestClosedHostKeepsNothing(t *testing.T) {
	s := serve(t, newPool(t, 8), echo)
	s.expectEcho(t, "before")
	s.Host.Close()
	s.expectEcho(t, "after")
	await.Equal(t, "open connections", 0, s.open.Load)
	s.expectDials(t, 2)
}

func TestOddAnswers(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	for _, tc := range []struct{ name, sent, want, wantErr string }{
		{"a hint comes first", "HTTP/1.1 103 Early Hints\r\n\r\n" + ok, "ok", ""},
		{"an answer that nobody asked for is not taken for the next", ok + "HTTP/1.1 204 No Content\r\n\r\n", "ok", ""},
		{"a body is cut short", strings.TrimSuffix(ok, "k"), "o", "unexpected EOF"},
		{"a head has no end", "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2<<20), "", "over 1 MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := serve(t, newPool(t, 8), func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				_, _ = io.WriteString(conn, tc.sent)
			})
			for range 2 {
				got, err := s.call(t.Context(), http.MethodGet, "")
				if got != tc.want || (err == nil) != (tc.wantErr == "") ||
					err != nil && !strings.Contains(err.Error(), tc.wantErr) {
					t.Errorf("got %q, %v; want %q, %q", got, err, tc.want, tc.wantErr)
				}
			}
		})
	}
}

func TestBodyThatWasCutShortNeverEndsWell(t *testing.T) {
	s := serve(t, newPool(t, 8), func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "2")
		_, _ = io.WriteString(w, "o")
	})
	resp, err := s.begin(t.Context(), http.MethodGet, "")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	for range 2 {
		if _, err := io.ReadAll(resp.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the body ended with %v", err)
		}
	}
}
