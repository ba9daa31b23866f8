package buildkit

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/resource/images"
)

func TestBuildThatNamesALackingImageFails(t *testing.T) {
	const reason = "its node is down"
	ops := func(ref string) []byte {
		return field(definitionOps, field(opSource, text(sourceIdentifier, "docker-image://"+ref)))
	}
	base := field(refDefinition, ops("docker.io/library/base:1@sha256:"+strings.Repeat("0", 64)))
	step := func(name string) []byte { return field(statusVertexes, text(vertexName, name)) }

	for name, test := range map[string]struct {
		solve, answer []byte
		method        string
		refused       bool
	}{
		"one platform": {gatewayBuild, field(solvedResult, field(resultRef, base)), gatewayService + "Solve", true},
		"several platforms": {
			gatewayBuild, field(solvedResult, field(resultRefs, field(refMapRefs, field(mapValue, base)))),
			gatewayService + "Solve", true,
		},
		"another tag": {
			gatewayBuild, field(solvedResult, field(resultRef, field(refDefinition, ops("base:10")))),
			gatewayService + "Solve", false,
		},
		"progress":   {directBuild, step("[internal] load metadata for docker.io/library/base:1"), statusMethod, true},
		"its output": {directBuild, step("naming to docker.io/library/base:1"), statusMethod, false},
		"a pull": {
			append(entries(solveFrontendAttrs, "image-resolve-mode", "pull"), gatewayBuild...),
			field(solvedResult, field(resultRef, base)), gatewayService + "Solve", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			solving, finish := make(chan struct{}), make(chan struct{})
			r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path != solveMethod {
					answer(w, ok, frame(test.answer))
					return
				}
				close(solving)
				select {
				case <-finish:
					answer(w, ok, frame())
				case <-req.Context().Done():
				}
			})
			r.lacking = images.Lacking{"base:1": errors.New(reason)}
			solved := r.start(solveMethod, test.solve, app)
			<-solving
			got := r.call(test.method, text(statusRef, ref))
			if !test.refused {
				close(finish)
				equal(t, "the call", got, outcome{Code: ok, Body: string(frame(test.answer))})
				equal(t, "the build", (<-solved).Code, ok)
				return
			}
			equal(t, "the call's message", strings.TrimPrefix(got.Message, "node n1: "), reason)
			equal(t, "the build", <-solved, outcome{Code: unavailable, Message: reason})
			r.wantLog("begin [] [app]", "end")
		})
	}
}

func TestStepsArePlannedAgainOnceTheirImageIsBrought(t *testing.T) {
	result := func(ref string) []byte {
		source := field(opSource, text(sourceIdentifier, "docker-image://"+ref))
		return frame(field(solvedResult, field(resultRef, field(refDefinition, field(definitionOps, source)))))
	}
	var plans atomic.Int32
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == solveMethod {
			<-req.Context().Done()
			return
		}
		received, _ := io.ReadAll(req.Body)
		equal(t, "the request", received, frame(text(1, "plan")))
		answer(w, ok, result([]string{"r:5000/base:1@sha256:0", "r:5000/base:1"}[plans.Add(1)-1]))
	})
	r.brings = true
	r.start(solveMethod, gatewayBuild)
	answer := r.call(gatewayService+"Solve", text(1, "plan"))
	equal(t, "the answer", answer, outcome{Code: ok, Body: string(result("r:5000/base:1"))})
	r.wantLog("begin [] []", "bring [r:5000/base:1]")
}
