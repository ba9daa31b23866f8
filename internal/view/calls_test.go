package view_test

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

var createCall = engine.Call{Method: http.MethodPost, Path: "/containers/create"}

func (r *rig) fetch(ctx context.Context, call engine.Call) error {
	_, err := r.Fetch(ctx, call)
	return err
}

func TestVersionIsAskedAfreshWithoutAssumingTheOldOne(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/version$`, func(string) string { return `{"ApiVersion":"1.45","MinAPIVersion":"1.24"}` })
		r.connect()
		expect(t, "the path", r.wire.lastCall("/version").Path, "/version")
		expect(t, "the range", r.Status().API, engine.APIRange{Min: "1.24", Max: "1.45"})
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
		r.awaitState(view.Unhealthy)
		catchUp()
		if cause := context.Cause(whileHealthy); !errdefs.IsUnavailable(cause) {
			t.Errorf("WhileHealthy's cause is %v, want the node's failure", cause)
		}
		r.create("web")
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); err != nil || !strings.Contains(line, `"web"`) {
			t.Errorf("the stream gave %q, %v; want the event", line, err)
		}
	})
}
