package api

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// statusAbandoned is nginx's code for a request whose client left before any response.
const statusAbandoned = 499

// auditedParameters say what a change is about. Other parameters may hold secrets, as build arguments do.
var auditedParameters = []string{"name", "fromImage", "image", "container", "repo", "tag", "t", "node"}

// A recorder is a ResponseWriter that counts its request in the metrics when the response begins,
// and writes it to the audit log when the response ends. A forwarded request is counted by the
// manager that the client called, and audited by the manager that served it.
type recorder struct {
	http.ResponseWriter
	request *request
	metrics *metrics.Metrics
	log     logrus.FieldLogger

	began  time.Time
	status int          // zero until the response begins
	trail  *trail.Trail // nil unless the request has yet to be audited
}

// newRecorder wraps w. If the request is audited, it also adds a trail to the request's context.
func newRecorder(w http.ResponseWriter, r *request, m *metrics.Metrics, log logrus.FieldLogger) *recorder {
	rec := &recorder{ResponseWriter: w, request: r, metrics: m, log: log, began: time.Now()}
	if r.route.has(audited) {
		ctx, touched := trail.Begin(r.Context())
		r.Request, rec.trail = r.WithContext(ctx), touched
	}
	return rec
}

// begin counts the request, unless the response has already begun.
func (rec *recorder) begin(status int) {
	if rec.status != 0 {
		return
	}
	r := rec.request
	if rec.status = status; status >= http.StatusInternalServerError && r.Context().Err() != nil {
		rec.status = statusAbandoned
	}
	if r.caller.Forwarded() {
		return
	}
	method, pattern := "other", "other" // A client must not be able to invent values for labels.
	if !r.route.has(unserved) {
		method, pattern = r.route.method, r.route.pattern()
	}
	rec.metrics.Answered(method, pattern, rec.status, time.Since(rec.began))
}

// finish must be called when the request has been served.
func (rec *recorder) finish() {
	if rec.request.Context().Err() != nil {
		rec.begin(statusAbandoned)
	}
	rec.begin(http.StatusOK)
	rec.audit()
}

// audit logs the request, at most once.
func (rec *recorder) audit() {
	r, touched := rec.request, rec.trail
	if rec.trail = nil; touched == nil || r.servedElsewhere {
		return
	}
	fields := logrus.Fields{"client": r.caller.Name, "method": r.Method, "path": r.URL.Path, "status": rec.status}
	for _, name := range auditedParameters {
		if value := r.query(name); value != "" {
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
	rec.log.WithFields(fields).Info("Audit")
}

func (rec *recorder) WriteHeader(status int) {
	rec.begin(status)
	rec.ResponseWriter.WriteHeader(status)
}

func (rec *recorder) Write(p []byte) (int, error) {
	rec.begin(http.StatusOK)
	return rec.ResponseWriter.Write(p)
}

func (rec *recorder) WriteString(s string) (int, error) {
	rec.begin(http.StatusOK)
	return io.WriteString(rec.ResponseWriter, s)
}

// Hijack audits the request now, because a shell may stay open for days.
func (rec *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	rec.begin(http.StatusSwitchingProtocols)
	rec.audit()
	return http.NewResponseController(rec.ResponseWriter).Hijack()
}

// Unwrap lets an http.ResponseController flush streams and set deadlines.
func (rec *recorder) Unwrap() http.ResponseWriter { return rec.ResponseWriter }
