package engine_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var createCall = engine.Call{Method: http.MethodPost, Path: "/containers/create"}

func (r *rig) fetch(ctx context.Context, call engine.Call) error {
	_, err := r.Fetch(ctx, call)
	return err
}

func TestCallGoesAtTheNearestVersionThatTheEngineHas(t *testing.T) {
	for _, tc := range []struct{ name, lowest, highest, asked, want string }{
		{"within the range", "1.24", "1.51", "1.43", "1.43"},
		{"lowered for an old engine", "1.12", "1.41", "1.47", "1.41"},
		{"raised for a new engine", "1.44", "1.52", "1.40", "1.44"},
		{"by default no newer than Shoal", "1.44", "1.55", "", engine.MaxAPIVersion},
		{"compared as numbers", "1.9", "1.100", "1.45", "1.45"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, simengine.Options{MinAPIVersion: tc.lowest, APIVersion: tc.highest}, func(t *testing.T, r *rig) {
				r.connect()
				must(t, r.fetch(t.Context(), engine.Call{Path: "/info", Version: tc.asked}))
				expect(t, "the path", r.wire.lastCall("/info").Path, "/v"+tc.want+"/info")
			})
		})
	}
}

func TestVersionIsAskedAfreshWithoutAssumingTheOldOne(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/version$`, func(string) string { return `{"ApiVersion":"1.45","MinAPIVersion":"1.24"}` })
		r.connect()
		expect(t, "the path", r.wire.lastCall("/version").Path, "/version")
		expect(t, "the range", r.Status().API, engine.APIRange{Min: "1.24", Max: "1.45"})
	})
}

func TestRefusalKeepsTheEnginesWordsAndClass(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		for answer, want := range map[string]string{
			`{"message":"No such container: x"}`: "No such container: x",
			"plain text\n":                       "plain text",
			"":                                   "404 Not Found",
		} {
			r.wire.rewrite(inspectPath, func(string) string { return answer })
			err := r.fetch(t.Context(), engine.Call{Path: "/containers/x/json"})
			if !engine.Refused(err) || engine.OutcomeUnknown(err) || !errdefs.IsNotFound(err) || err.Error() != want {
				t.Errorf("a 404 with %q gave %#v, want a refusal that says %q", answer, err, want)
			}
		}
	})
}

func TestCallThatWasNeverSentHasAKnownOutcome(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		check := func(when string) {
			err := r.fetch(t.Context(), createCall)
			if !errors.Is(err, engine.ErrUnreachable) || engine.OutcomeUnknown(err) || !errdefs.IsUnavailable(err) {
				t.Errorf("%s: got %v, want ErrUnreachable", when, err)
			}
		}
		check("before the engine is found")
		r.connect()
		r.wire.unplug()
		advance(time.Millisecond)
		check("when it takes no connections")
	})
}

func TestCallWhoseAnswerIsLostHasAnUnknownOutcomeAndIsNotRepeated(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.LoseNextCreateAnswer()
		err := r.fetch(t.Context(), createCall.WithJSON(`{"Image":"busybox"}`))
		if !engine.OutcomeUnknown(err) || !strings.HasPrefix(err.Error(), "node alpha: ") {
			t.Errorf("got %v, want an unknown outcome that names the node", err)
		}
		expect(t, "creates", r.sim.Requests(simengine.ContainerCreate), 1)
	})
}

func TestWaitingCallsAreAbandonedWithTheEngine(t *testing.T) {
	for name, send := range map[string]func(context.Context, *rig) error{
		"plain": func(ctx context.Context, r *rig) error { return r.fetch(ctx, createCall) },
		"hijacked": func(ctx context.Context, r *rig) error {
			_, err := r.Hijack(ctx, createCall)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				r.sim.Hang()
				began := time.Now()
				err := send(t.Context(), r)
				if !engine.OutcomeUnknown(err) || !strings.Contains(err.Error(), "stopped answering") {
					t.Errorf("got %v, want an unknown outcome and its cause", err)
				}
				// The call is slow after 1 s, and then pings fail after 2, 3 and 4 s.
				expect(t, "the wait", time.Since(began).Round(time.Second), 10*time.Second)
			})
		})
	}
}

func TestSlowCallToAnEngineThatAnswersPingsMayTakeHours(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.ContainerCreate)
		ended := inBackground(func() error {
			resp, err := r.Open(t.Context(), createCall.WithJSON(`{"Image":"busybox"}`))
			if err != nil {
				return err
			}
			return resp.Body.Close()
		})
		advance(time.Hour)
		r.sim.Resume()
		must(t, <-ended)
		expect(t, "health", r.owner.healthHistory(), []int{100})
	})
}

func TestFetchHasTheCallersDeadlineOrElseItsOwn(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.ContainerCreate)
		timeOut := func(ctx context.Context) time.Duration {
			began := time.Now()
			if err := r.fetch(ctx, createCall); !errors.Is(err, context.DeadlineExceeded) || !engine.OutcomeUnknown(err) {
				t.Errorf("got %v, want a timeout with an unknown outcome", err)
			}
			return time.Since(began)
		}
		expect(t, "the wait without a deadline", timeOut(t.Context()), 2*time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		expect(t, "the wait with a longer one", timeOut(ctx), 5*time.Minute)
		expect(t, "health", r.owner.healthHistory(), []int{100})
	})
}

func TestOpenStreamOutlivesIllHealthUnlessItAskedNotTo(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		resp, err := r.Open(t.Context(), engine.Call{Path: "/events"})
		must(t, err)
		defer resp.Body.Close()
		whileHealthy, cancel := r.WhileHealthy(t.Context())
		defer cancel()

		r.sim.Hang("GET /_ping", "GET /version")
		r.awaitState(engine.Unhealthy)
		settle()
		if cause := context.Cause(whileHealthy); !errdefs.IsUnavailable(cause) {
			t.Errorf("WhileHealthy's cause is %v, want the node's failure", cause)
		}
		r.create("web")
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); err != nil || !strings.Contains(line, `"web"`) {
			t.Errorf("the stream gave %q, %v; want the event", line, err)
		}
	})
}

func TestWithJSONLeavesTheCallersHeaderAlone(t *testing.T) {
	header := http.Header{"Content-Type": {"text/plain"}, "X-Registry-Auth": {"e30="}}
	call := engine.Call{Header: header}.WithJSON(`{}`)
	expect(t, "the call's header", call.Header, http.Header{"Content-Type": {"application/json"}, "X-Registry-Auth": {"e30="}})
	expect(t, "the caller's type", header.Get("Content-Type"), "text/plain")
}

func TestSmallUploadsShareAConnection(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		const body = `{"Memory":0}`
		r.create("web")
		settle()
		before := r.wire.dials()
		for range 3 {
			_, err := r.Fetch(t.Context(), engine.Call{
				Method: http.MethodPost, Path: "/containers/web/update", Header: http.Header{"Content-Type": {"application/json"}},
				Body: io.NopCloser(strings.NewReader(body)), Length: int64(len(body)),
			})
			must(t, err)
		}
		expect(t, "new connections", r.wire.dials()-before, 0)
	})
}
