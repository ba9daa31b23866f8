package buildkit

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

const sessionMethod = "/moby.buildkit.v1.Control/Session"

func TestStreamsRunBothWaysAndSurviveHalfClose(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Seen", req.Host+" "+req.Header.Get("Te"))
		_, _ = serve.Flushing(w).Write(nil)
		_, _ = io.Copy(serve.Flushing(w), req.Body)
		answer(w, ok, []byte("goodbye"))
	})
	body, input := io.Pipe()
	resp, err := r.open(t.Context(), sessionMethod, body)
	check(t, err)
	equal(t, "what the engine saw", resp.Header.Get("Seen"), "localhost trailers")

	for _, sent := range []string{"ping", strings.Repeat("more than a window ", 1<<19)} {
		go func() { _, _ = io.WriteString(input, sent) }() // a failure shows in the echo
		echo := make([]byte, len(sent))
		_, err := io.ReadFull(resp.Body, echo)
		check(t, err)
		equal(t, "the echo is what was sent", string(echo) == sent, true)
	}
	check(t, input.Close())
	equal(t, "outcome", outcomeOf(resp, nil), outcome{Code: ok, Body: "goodbye"})
}

func TestTrailersOnlyAnswerStaysOneFrame(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(statusHeader, "12") })
	for _, method := range []string{sessionMethod, solveMethod} {
		resp, err := r.open(t.Context(), method, strings.NewReader(string(frame())))
		check(t, err)
		// The length is unknown unless the head has ended the stream.
		equal(t, "length of "+method, resp.ContentLength, 0)
		equal(t, "outcome of "+method, outcomeOf(resp, nil), outcome{Code: "12"})
	}
}

// hold is an engine whose calls last until they are cancelled, which closes released.
func hold(released chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		_, _ = serve.Flushing(w).Write(nil)
		<-req.Context().Done()
		close(released)
	}
}

func TestCancellationReachesTheEngine(t *testing.T) {
	released := make(chan struct{})
	r := newRig(t, hold(released))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := r.open(ctx, sessionMethod, nil)
	check(t, err)
	cancel()
	<-released
	check(t, r.client.Err())
}

func TestEverythingEndsWithEitherSide(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*rig)
		want string // how the message of the open call begins, if there is a client to read it
	}{
		"client hangs up": {func(r *rig) { _ = r.client.Close() }, ""},
		"engine hangs up": {func(r *rig) { _ = r.engineConn.Close() }, "node n1: "},
		"node given up":   {func(r *rig) { r.giveUp(errors.New("node n1: 100% gone")) }, "node n1: 100% gone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			released := make(chan struct{})
			r := newRig(t, hold(released))
			body, input := io.Pipe()
			defer input.Close()
			resp, err := r.open(t.Context(), sessionMethod, body)
			check(t, err)

			test.end(r)
			got := outcomeOf(resp, nil)
			if test.want != "" && (got.Code != unavailable || !strings.HasPrefix(got.Message, test.want)) {
				t.Errorf("the call ended with %+v, want code %s and %q", got, unavailable, test.want)
			}
			<-released
			<-r.served
		})
	}
}
