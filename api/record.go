package api

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// statusAbandoned is nginx's code for a request whose client left before any answer.
const statusAbandoned = 499

// unserved stands for every request that no route serves, since its method and path are the client's own.
var unserved = route{method: "other", path: "other"}

// changeNothing is the routes that are no change, though their method says that they are.
var changeNothing = setOf(
	"POST /containers/{name}/wait", "POST /containers/{name}/resize", "POST /exec/{id}/resize",
	"POST /auth", "POST /shoal/v1/explain", "OPTIONS /{path}", unserved.String(),
)

// auditedParameters say what a change is about. Others may hold secrets, as build arguments do.
var auditedParameters = []string{"name", "fromImage", "image", "container", "repo", "tag", "t", "node"}

func (r route) isChange() bool {
	if r.method == get || r.method == head {
		return r.String() == "GET /containers/{name}/attach/ws"
	}
	return !changeNothing[r.String()]
}

// recorded counts a route's requests, each at the manager that its client called, and logs
// its changes, each at the manager that made it.
func (s *server) recorded(r route, handle http.Handler) http.Handler {
	pattern, audited := r.pattern(), r.isChange()
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		answer, began := &recorder{ResponseWriter: w}, time.Now()
		var touched *trail.Trail
		if audited {
			ctx, begun := trail.Begin(request.Context())
			request, touched = request.WithContext(ctx), begun
		}
		answer.onHead = func() {
			if answer.status >= http.StatusInternalServerError && request.Context().Err() != nil {
				answer.status = statusAbandoned
			}
			if peers.OriginOf(request).Hops == 0 {
				s.cluster.Metrics().Answered(r.method, pattern, answer.status, time.Since(began))
			}
		}
		answer.onEnd = func() {
			if audited && !answer.passedOn && w.Header().Get(turnedAwayHeader) == "" {
				s.audit(request, answer.status, touched)
			}
		}
		defer func() {
			if request.Context().Err() != nil {
				answer.begin(statusAbandoned)
			}
			answer.end(http.StatusOK)
		}()
		handle.ServeHTTP(answer, request)
	})
}

func (s *server) audit(r *http.Request, status int, touched *trail.Trail) {
	fields := logrus.Fields{"client": client(r), "method": r.Method, "path": r.URL.Path, "status": status}
	parameters := r.URL.Query()
	for _, name := range auditedParameters {
		if value := parameters.Get(name); value != "" {
			fields[name] = value
		}
	}
	subject, nodes := touched.Read()
	if subject != "" {
		fields["name"] = subject
	}
	if len(nodes) > 0 {
		fields["node"] = human.List(nodes)
	}
	s.Log.WithFields(fields).Info("Audit")
}

// recorder tells when an answer begins, and when it ends or leaves HTTP for a raw stream.
type recorder struct {
	http.ResponseWriter
	onHead, onEnd func()

	status int
	ended  bool
	// passedOn is set while another manager answers, and once it has.
	passedOn bool
}

// notePassedOn leaves a request's audit to the manager that it was passed on to.
func notePassedOn(w http.ResponseWriter, passed bool) {
	if answer, ok := w.(*recorder); ok {
		answer.passedOn = passed
	}
}

func (a *recorder) begin(status int) {
	if a.status == 0 {
		a.status = status
		a.onHead()
	}
}

func (a *recorder) end(status int) {
	a.begin(status)
	if !a.ended {
		a.ended = true
		a.onEnd()
	}
}

func (a *recorder) WriteHeader(status int) {
	a.begin(status)
	a.ResponseWriter.WriteHeader(status)
}

func (a *recorder) Write(p []byte) (int, error) {
	a.begin(http.StatusOK)
	return a.ResponseWriter.Write(p)
}

func (a *recorder) WriteString(s string) (int, error) {
	a.begin(http.StatusOK)
	return io.WriteString(a.ResponseWriter, s)
}

// Hijack ends the record now: a shell may stay open for days.
func (a *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	a.end(http.StatusSwitchingProtocols)
	return http.NewResponseController(a.ResponseWriter).Hijack()
}

// Unwrap lets streams be flushed.
func (a *recorder) Unwrap() http.ResponseWriter { return a.ResponseWriter }
