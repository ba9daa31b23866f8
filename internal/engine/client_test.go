package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine/keepalive"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var createCall = Call{Method: http.MethodPost, Path: "/containers/create"}.WithJSON

// testClient is a Client of a server on loopback.
type testClient struct {
	*Client
	server            *httptest.Server
	dials, suspicions atomic.Int64
}

func connect(t *testing.T, handler http.Handler) *testClient {
	t.Helper()
	c, conns := &testClient{server: httptest.NewServer(handler)}, keepalive.NewPool(func() int { return 64 })
	t.Cleanup(c.server.Close)
	t.Cleanup(conns.Close)
	c.Client = NewClient(conns, func() string { return "alpha" }, func() { c.suspicions.Add(1) })
	c.reconnect()
	return c
}

func (c *testClient) reconnect() {
	addr := c.server.Listener.Addr().String()
	c.Connect(Endpoint{Addr: addr, Dial: func(ctx context.Context) (net.Conn, error) {
		c.dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}})
}

func simulated(t *testing.T, options simengine.Options) *simengine.Engine {
	options.Name = "alpha"
	sim := simengine.New(options)
	t.Cleanup(sim.Close)
	return sim
}

// answering gives every request the same answer.
func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCallGoesAtTheNearestVersionThatTheEngineHas(t *testing.T) {
	for _, tc := range []struct{ name, lowest, highest, asked, want string }{
		{"within the range", "1.24", "1.51", "1.43", "1.43"},
		{"lowered for an old engine", "1.12", "1.41", "1.47", "1.41"},
		{"raised for a new engine", "1.44", "1.52", "1.40", "1.44"},
		{"by default no newer than Shoal", "1.44", "1.55", "", MaxAPIVersion},
		{"compared as numbers", "1.9", "1.100", "1.45", "1.45"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var path atomic.Value
			sim := simulated(t, simengine.Options{MinAPIVersion: tc.lowest, APIVersion: tc.highest})
			c := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				path.Store(r.URL.Path)
				sim.ServeHTTP(w, r)
			}))
			check(t, c.Negotiate(t.Context()))
			_, err := c.Fetch(t.Context(), Call{Path: "/info", Version: tc.asked})
			check(t, err)
			equal[any](t, "the path", path.Load(), "/v"+tc.want+"/info")
		})
	}
}

func TestEngineWithAMalformedVersionIsRefused(t *testing.T) {
	for _, answer := range []string{`{"ApiVersion":"1.54.x"}`, `{"ApiVersion":"1.54","MinAPIVersion":"1.30.\u001b"}`} {
		err := connect(t, answering(http.StatusOK, answer)).Negotiate(t.Context())
		equal(t, "whether "+answer+" is refused", errors.Is(err, agent.ErrNotDocker), true)
	}
}

func TestOldCallKeepsItsMeaningAtANewerVersion(t *testing.T) {
	for _, tc := range []struct{ lowest, asked, path, want string }{
		{"1.24", "1.24", "/containers/c/wait", "/v1.30/containers/c/wait"},
		{"1.24", "1.30", "/containers/c/wait", "/v1.30/containers/c/wait?condition=removed"},
		{"1.44", "1.41", "/c/attach/ws", "/v1.44/c/attach/ws?condition=removed&stderr=1&stdin=1&stdout=1"},
	} {
		var uri atomic.Value
		sim := simulated(t, simengine.Options{MinAPIVersion: tc.lowest})
		c := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			uri.Store(r.RequestURI)
			sim.ServeHTTP(w, r)
		}))
		check(t, c.Negotiate(t.Context()))
		query := map[string][]string{"condition": {"removed"}}
		_, err := c.Fetch(t.Context(), Call{Path: tc.path, Version: tc.asked, Query: query})
		equal(t, "whether the engine refused", Refused(err), true)
		equal[any](t, "the call", uri.Load(), tc.want)
	}
}

func TestRefusalKeepsTheEnginesWordsAndClass(t *testing.T) {
	for answer, want := range map[string]string{
		`{"message":"No such container: x"}`: "No such container: x",
		"plain text\n":                       "plain text",
		"":                                   "404 Not Found",
	} {
		_, err := connect(t, answering(http.StatusNotFound, answer)).Fetch(t.Context(), Call{Path: "/containers/x/json"})
		if !Refused(err) || OutcomeUnknown(err) || !errdefs.IsNotFound(err) || err.Error() != want {
			t.Errorf("a 404 with %q gave %#v, want a refusal that says %q", answer, err, want)
		}
	}
}

func TestCallThatWasNeverSentHasAKnownOutcome(t *testing.T) {
	down := connect(t, nil)
	down.Connect(Endpoint{Dial: func(context.Context) (net.Conn, error) { return nil, errors.New("unplugged") }})
	for when, c := range map[string]*Client{
		"before Connect":               NewClient(down.conns, func() string { return "alpha" }, nil),
		"when it takes no connections": down.Client,
	} {
		_, err := c.Fetch(t.Context(), createCall(`{}`))
		if !errors.Is(err, ErrUnreachable) || OutcomeUnknown(err) || !errdefs.IsUnavailable(err) {
			t.Errorf("%s: got %v, want ErrUnreachable", when, err)
		}
	}
}

func TestCallWhoseAnswerIsLostHasAnUnknownOutcomeAndIsNotRepeated(t *testing.T) {
	sim := simulated(t, simengine.Options{})
	c := connect(t, sim)
	check(t, c.Negotiate(t.Context()))
	_, err := c.Fetch(t.Context(), Call{Path: "/_ping"}) // so that the create gets a kept connection
	check(t, err)
	sim.LoseNextCreateAnswer()
	_, err = c.Fetch(t.Context(), createCall(`{"Image":"busybox"}`))
	if !OutcomeUnknown(err) || !strings.HasPrefix(err.Error(), "node alpha: ") {
		t.Errorf("got %v, want an unknown outcome that names the node", err)
	}
	equal(t, "creates", sim.Requests(simengine.ContainerCreate), 1)
	equal(t, "the engine's being suspected", c.suspicions.Load() > 0, true)
}

func TestAbandonFailsCallsUntilTheNextConnect(t *testing.T) {
	c, cause := connect(t, answering(http.StatusOK, "OK")), errors.New("stopped answering")
	stream, cancel := c.WhileHealthy(t.Context())
	defer cancel()
	c.reconnect()
	equal(t, "a stream's surviving a reconnect", stream.Err() == nil, true)

	c.Abandon(cause)
	<-stream.Done()
	equal(t, "the stream's having the cause", errors.Is(context.Cause(stream), cause), true)
	c.reconnect()
	_, err := c.Fetch(t.Context(), Call{Path: "/_ping"})
	check(t, err)
}

func TestAnswerOfTheWrongShapeIsNoAnswer(t *testing.T) {
	for _, answer := range []string{``, `{"Id":"cut short`, `[]`, `{}`} {
		_, err := connect(t, answering(http.StatusCreated, answer)).FetchCreated(t.Context(), createCall(`{}`))
		if !OutcomeUnknown(err) || !errdefs.IsUnavailable(err) {
			t.Errorf("%q gave %v, want an unknown outcome", answer, err)
		}
	}
}

func TestLargeAnswerArrivesWhole(t *testing.T) {
	for _, size := range []int{1<<20 - 1, 1 << 20, 3 << 20} {
		got, err := connect(t, answering(http.StatusOK, strings.Repeat("x", size))).Fetch(t.Context(), Call{Path: "/large"})
		check(t, err)
		equal(t, "the size", len(got), size)
	}
}

func TestWithJSONLeavesTheCallersHeaderAlone(t *testing.T) {
	header := http.Header{"Content-Type": {"text/plain"}, "X-Registry-Auth": {"e30="}}
	want := http.Header{"Content-Type": {"application/json"}, "X-Registry-Auth": {"e30="}}
	equal(t, "the call's header", Call{Header: header}.WithJSON(`{}`).Header, want)
	equal(t, "the caller's type", header.Get("Content-Type"), "text/plain")
}

func TestSmallUploadsShareAConnection(t *testing.T) {
	const body = `{"Memory":0}`
	c := connect(t, answering(http.StatusOK, `{}`))
	for range 3 {
		_, err := c.Fetch(t.Context(), Call{
			Method: http.MethodPost, Path: "/containers/web/update",
			Body: io.NopCloser(strings.NewReader(body)), Length: int64(len(body)),
		})
		check(t, err)
	}
	equal(t, "connections", c.dials.Load(), 1)
}

// A command that sees its input end may exit with 0, and the client could then take a cut output for a whole one.
func TestClosingTheConnectionsCutsAStreamWithoutEndingItsInput(t *testing.T) {
	inputEnded := make(chan error, 1)
	c := connect(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 UPGRADED\r\n\r\n")
			_, err = io.Copy(io.Discard, conn)
		}
		inputEnded <- err
	}))
	stream, err := c.Hijack(t.Context(), Call{Method: http.MethodPost, Path: "/containers/db/attach"})
	check(t, err)
	defer stream.Close()
	c.conns.Close()
	if <-inputEnded == nil {
		t.Error("the input ended in order")
	}
}
