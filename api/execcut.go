package api

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/fault"
)

// docker takes the end of an exec's output for the end of its command, and then inspects the
// exec for its exit code. That is zero for a command that still runs, and may be zero for one
// whose input was cut short. Not every client notices a cut, so the inspect that follows one fails.

var errExecCut = fault.Unavailable("the command may still be running, or may have missed input: its output was cut off, " +
	"because a manager or the node's agent has stopped or cannot be reached")

// outputEndedHeader tells whichever manager serves an inspect that its client's output has ended.
const outputEndedHeader = "Shoal-Output-Ended"

type outputEndKey struct{}

// noticingCuts acts at the manager that the client calls, the only one that sees both requests.
func (s *server) noticingCuts(r route) handler {
	switch r.String() {
	case "POST /exec/{id}/start":
		return func(w http.ResponseWriter, request *http.Request) error {
			note := func(cut bool) { s.cluster.Execs().NoteOutputEnded(mux.Vars(request)["id"], client(request), cut) }
			return r.handle(w, request.WithContext(context.WithValue(request.Context(), outputEndKey{}, note)))
		}
	case "GET /exec/{id}/json":
		return func(w http.ResponseWriter, request *http.Request) error {
			switch ended, cut := s.cluster.Execs().TakeOutputEnded(mux.Vars(request)["id"], client(request)); {
			case cut:
				return errExecCut
			case ended:
				request.Header.Set(outputEndedHeader, "1")
			}
			return r.handle(w, request)
		}
	}
	return r.handle
}

// noteOutputEnded is called just before the client of a raw stream finds it ended.
func noteOutputEnded(r *http.Request, cut bool) {
	if note, ok := r.Context().Value(outputEndKey{}).(func(bool)); ok {
		note(cut)
	}
}

// checkNotCut finds, in an exec's inspect, a cut that looked like an end, as when the engine
// restarts or an older agent stops. An engine itself ends the stream early only if it
// carries no output, or if a user detaches from a terminal.
func checkNotCut(r *http.Request, exec gjson.Result) error {
	is := func(field string) bool { return exec.Get(field).Bool() }
	mayEndEarly := !is("OpenStdout") && !is("OpenStderr") || is("OpenStdin") && is("ProcessConfig.tty")
	if r.Header.Get(outputEndedHeader) != "" && is("Running") && !mayEndEarly {
		return errExecCut
	}
	return nil
}
