package api

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// docker takes the end of an exec's output for the end of its command, and then inspects the
// exec for its exit code. That is zero for a command that still runs, and may be zero for one
// whose input was cut short. Not every client notices a cut, so the inspect that follows one fails.

var errExecCut = fault.Unavailable("the command may still be running, or may have missed input: its output was cut off, " +
	"because a manager or the node's agent has stopped or cannot be reached")

// outputEndedHeader tells whichever manager serves an inspect that its client's output has ended.
const outputEndedHeader = "Shoal-Output-Ended"

type beginOutputKey struct{}

// noticingCuts acts at the manager that the client calls, the only one that sees both requests.
func (s *server) noticingCuts(r route) handler {
	switch r.String() {
	case "POST /exec/{id}/start":
		return func(w http.ResponseWriter, request *http.Request) error {
			if peers.OriginOf(request).Hops == 0 {
				begin := func() func(execs.Ending) { return s.outputs.Begin(mux.Vars(request)["id"], client(request)) }
				request = request.WithContext(context.WithValue(request.Context(), beginOutputKey{}, begin))
			}
			return r.handle(w, request)
		}
	case "GET /exec/{id}/json":
		return func(w http.ResponseWriter, request *http.Request) error {
			switch s.outputs.Take(mux.Vars(request)["id"], client(request)) {
			case execs.Cut:
				return errExecCut
			case execs.Whole:
				request.Header.Set(outputEndedHeader, "1")
			case execs.Unseen:
			}
			return r.handle(w, request)
		}
	}
	return r.handle
}

// beginOutput is called when a raw stream begins, and end before its client can find it ended.
func beginOutput(r *http.Request) (end func(execs.Ending)) {
	if begin, ok := r.Context().Value(beginOutputKey{}).(func() func(execs.Ending)); ok {
		return begin()
	}
	return func(execs.Ending) {}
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
