package api

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/fault"
)

// docker takes the end of an exec's output for the end of its command, and then takes the
// exit code of one that still runs for zero. So an output that was cut, as by a restart of an
// agent or of another manager, would pass for a success. The inspect that follows fails instead.

// outputEndedHeader tells whichever manager serves an inspect that its client's output has ended.
const outputEndedHeader = "Shoal-Output-Ended"

type outputEndKey struct{}

// noticingCuts acts at the manager that the client calls, the only one that sees both requests.
func (s *server) noticingCuts(r route) handler {
	switch r.String() {
	case "POST /exec/{id}/start":
		return func(w http.ResponseWriter, request *http.Request) error {
			note := func() { s.cluster.Execs().NoteOutputEnded(mux.Vars(request)["id"]) }
			return r.handle(w, request.WithContext(context.WithValue(request.Context(), outputEndKey{}, note)))
		}
	case "GET /exec/{id}/json":
		return func(w http.ResponseWriter, request *http.Request) error {
			if s.cluster.Execs().TakeOutputEnded(mux.Vars(request)["id"]) {
				request.Header.Set(outputEndedHeader, "1")
			}
			return r.handle(w, request)
		}
	}
	return r.handle
}

// noteOutputEnded is called just before the client of a raw stream finds it ended.
func noteOutputEnded(r *http.Request) {
	if note, ok := r.Context().Value(outputEndKey{}).(func()); ok {
		note()
	}
}

// checkNotCut takes an exec's inspect. An engine itself ends the stream early only if it
// carries no output, or if a user detaches from a terminal.
func checkNotCut(r *http.Request, exec gjson.Result) error {
	is := func(field string) bool { return exec.Get(field).Bool() }
	mayEndEarly := !is("OpenStdout") && !is("OpenStderr") || is("OpenStdin") && is("ProcessConfig.tty")
	if r.Header.Get(outputEndedHeader) != "" && is("Running") && !mayEndEarly {
		return fault.Unavailable("the command is still running, but its output was cut off: a manager or the node's agent has stopped")
	}
	return nil
}
