package buildkit

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

var (
	gatewayBuild = text(solveRef, ref)
	directBuild  = slices.Concat(gatewayBuild, text(solveFrontend, "dockerfile.v0"))
	app          = exporter("moby", "name", "app")
)

func TestWhatIsRecorded(t *testing.T) {
	deprecated := slices.Concat(
		text(solveExporterDeprecated, "moby"), entries(solveExporterAttrsDeprecated, "name", "old"))
	described := entries(solvedExporterResponse, "containerimage.descriptor", "e30=")
	unknownField := protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1)

	for name, test := range map[string]struct {
		request, answer []byte
		want            []string
	}{
		"a list of names": {
			request: slices.Concat(unknownField, exporter("moby", "name", "a,b:1")),
			want:    []string{"begin [] [a b:1]", "record local [a b:1]"},
		},
		"no name, whatever the engine reports": {
			request: exporter("moby"), answer: entries(solvedExporterResponse, "image.name", "victim"),
			want: []string{"begin [] []", "record local []"},
		},
		"deprecated fields": {request: deprecated, want: []string{"begin [] [old]", "record local [old]"}},
		"deprecated and new fields": {
			request: slices.Concat(deprecated, app), want: []string{"begin [] [app]", "record local [app]"},
		},
		"one of two pushed": {
			request: slices.Concat(exporter("image", "name", "r/a", "push", "true"), app), answer: described,
			want: []string{"begin [] [r/a app]", "record pushed [r/a]", "record local [app]"},
		},
		"push with no value": {
			request: exporter("image", "name", "r/a", "push", ""), answer: described,
			want: []string{"begin [] [r/a]", "record pushed [r/a]"},
		},
		"push left to the client": {
			request: exporter("moby", "name", "r/a", "push", "true"),
			want:    []string{"begin [] [r/a]", "record local [r/a]"},
		},
		"not stored": {request: exporter("image", "name", "a", "store", "false"), want: []string{"begin [] []"}},
		"an archive": {request: exporter("docker", "name", "a"), want: []string{"begin [] []"}},
		"arguments": {
			request: entries(solveFrontendAttrs, "build-arg:constraint:zone", "=eu", "target", "t", "build-arg:A", "1"),
			want:    []string{"begin [A=1 constraint:zone==eu] []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
				received, _ := io.ReadAll(req.Body)
				equal(t, "request", received, frame(directBuild, test.request))
				answer(w, ok, frame(test.answer))
			})
			resp, err := r.open(t.Context(), solveMethod, bytes.NewReader(frame(directBuild, test.request)))
			r.wantLog(append(test.want, "end")...) // by the time of the head
			equal(t, "outcome", outcomeOf(resp, err), outcome{Code: ok, Body: string(frame(test.answer))})
		})
	}
}

func TestFailedBuildRecordsNothing(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, "2", nil) })
	equal(t, "outcome", r.call(solveMethod, directBuild, app), outcome{Code: "2"})
	r.wantLog("begin [] [app]", "end")
}

func TestBuildFailsUnlessRecorded(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, ok, frame()) })
	r.onRecord = errors.New("disk full")
	equal(t, "outcome", r.call(solveMethod, directBuild, app), outcome{
		Code: failedPrecondition, Message: "the image was built on node n1, but the cluster could not record it: disk full",
	})
	r.wantLog("begin [] [app]", "record local [app]", "end")
}

func TestUnreadableSolveIsRefused(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) { t.Error("the engine was called") })
	for name, stream := range map[string][]byte{
		"empty":        nil,
		"cut short":    frame(app)[:8],
		"two messages": slices.Concat(frame(), frame(app)),
		"compressed":   {1, 0, 0, 0, 0},
		"not protobuf": frame(app[:4]),
	} {
		equal(t, name, outcomeOf(r.open(t.Context(), solveMethod, bytes.NewReader(stream))).Code, invalidArgument)
	}
}

// gatewayEngine ends a Solve with status once Return has been called.
func gatewayEngine(status code) http.HandlerFunc {
	registered, returned := make(chan struct{}), make(chan struct{})
	return func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case solveMethod:
			close(registered)
			select {
			case <-returned:
				answer(w, status, frame())
			case <-req.Context().Done():
			}
			return
		case gatewayService + "Return":
			close(returned)
		}
		<-registered
		answer(w, ok, nil)
	}
}

func TestSlowBeginHoldsOnlyWhatReadsImages(t *testing.T) {
	r := newRig(t, gatewayEngine(ok))
	beginning, prepared := make(chan struct{}), make(chan struct{})
	r.onBegin = func(context.Context) error {
		close(beginning) // panics at a second call
		<-prepared
		return nil
	}
	solve := r.start(solveMethod, gatewayBuild, app)
	held := []<-chan outcome{r.start(gatewayService + "Solve"), r.start(gatewayService + "ResolveSourceMeta")}
	<-beginning
	equal(t, "ping", r.call(gatewayService+"Ping").Code, ok)
	equal(t, "status", r.call(statusMethod, text(statusRef, ref)).Code, ok)
	equal(t, "calls answered early", len(held[0])+len(held[1]), 0)

	close(prepared)
	for _, call := range held {
		equal(t, "held call", (<-call).Code, ok)
	}
	r.call(gatewayService + "Return")
	equal(t, "solve", (<-solve).Code, ok)
	r.wantLog("begin [] [app]", "record local [app]", "end")
}

func TestProbeBeginsNothing(t *testing.T) {
	r := newRig(t, gatewayEngine(ok))
	solve := r.start(solveMethod, gatewayBuild)
	r.call(gatewayService + "Ping")
	r.call(gatewayService + "Return")
	equal(t, "solve", (<-solve).Code, ok)
	r.wantLog()
}

func TestRefusedBuildCanStillReturn(t *testing.T) {
	r := newRig(t, gatewayEngine("2"))
	r.onBegin = func(context.Context) error { return errors.New("wrong node") }
	solve := r.start(solveMethod, gatewayBuild, app)
	equal(t, "gateway", r.call(gatewayService+"Solve"), outcome{Code: failedPrecondition, Message: "wrong node"})
	equal(t, "return", r.call(gatewayService+"Return").Code, ok)
	equal(t, "solve", (<-solve).Code, "2")
	r.wantLog()
}

func TestRefusedDirectBuildNeverReachesTheEngine(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) { t.Error("the engine was called") })
	r.onBegin = func(context.Context) error { return errors.New("wrong node") }
	equal(t, "solve", r.call(solveMethod, directBuild, app), outcome{Code: failedPrecondition, Message: "wrong node"})
}

func TestStatusWaitsWithItsDirectBuild(t *testing.T) {
	prepared, reported := make(chan struct{}), make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case solveMethod:
			<-reported
		case statusMethod:
			close(reported)
		}
		answer(w, ok, nil)
	})
	beginning := make(chan struct{})
	r.onBegin = func(context.Context) error {
		close(beginning)
		<-prepared
		return nil
	}
	solve := r.start(solveMethod, directBuild)
	<-beginning
	status := r.start(statusMethod, text(statusRef, ref))
	equal(t, "another call", r.call(sessionMethod).Code, ok)
	equal(t, "calls answered early", len(status), 0)
	close(prepared)
	equal(t, "status", (<-status).Code, ok)
	equal(t, "solve", (<-solve).Code, ok)
}

func TestClientThatLeavesEndsItsWrite(t *testing.T) {
	r := newRig(t, gatewayEngine(ok))
	solve := r.start(solveMethod, gatewayBuild, app)
	equal(t, "gateway", r.call(gatewayService+"Solve").Code, ok)
	check(t, r.client.Close())
	<-solve
	<-r.served
	r.wantLog("begin [] [app]", "end")
}

func TestClientThatLeavesCancelsBegin(t *testing.T) {
	r := newRig(t, gatewayEngine(ok))
	r.onBegin = func(ctx context.Context) error {
		_ = r.client.Close()
		<-ctx.Done()
		return ctx.Err()
	}
	r.call(solveMethod, directBuild, app)
	<-r.served
	r.wantLog()
}
