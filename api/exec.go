package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// errExecCut is the answer to an inspect of an exec whose output was cut off.
//
// docker takes the end of an exec's output for the end of its command, and then inspects the exec
// for its exit code. That code is zero for a command that still runs, and may be zero for one whose
// input was cut short. Not every client notices a cut, so the inspect that follows one must fail.
// The manager that the client calls keeps track of this, because no other is sure to see both requests.
var errExecCut = fault.Unavailable("the command may still be running, or may have missed input: " +
	"its output was cut off, because a manager or the node's agent has stopped or cannot be reached")

// outputEndedHeader tells whichever manager serves an inspect that the client's output has ended.
const outputEndedHeader = "Shoal-Output-Ended"

// execHandlers serve `docker exec`.
type execHandlers struct {
	index *execs.Index
}

func (h execHandlers) create(w http.ResponseWriter, r *request, c *view.Container) error {
	created, err := c.Engine.FetchCreated(r.Context(), r.call(pathOn(r, c)))
	if err != nil {
		return err
	}
	id := created.Get("Id").Str
	trail.Name(r.Context(), id)
	h.index.Add(id, c.Engine)
	return writeJSON(w, http.StatusCreated, created.Raw, nil)
}

// withEngine finds the engine that runs the exec, and passes it to handle.
func (h execHandlers) withEngine(handle engineHandler) handler {
	return func(w http.ResponseWriter, r *request) error {
		e, err := h.index.Find(r.Context(), r.vars["id"])
		if err != nil {
			return err
		}
		return e.Mirror.Publicly(handle(w, r, e, r.URL.Path))
	}
}

// inspect fails if the exec still runs though its output has ended. That is a cut which looked like
// an end, as when the engine restarts or an older agent stops. An engine itself ends the stream
// early only if the stream carries no output, or if a user detaches from a terminal.
func (execHandlers) inspect(w http.ResponseWriter, r *request, e *view.Engine, path string) error {
	exec, err := e.FetchObject(r.Context(), r.call(path))
	if err != nil {
		return err
	}
	is := func(field string) bool { return exec.Get(field).Bool() }
	mayEndEarly := !is("OpenStdout") && !is("OpenStderr") || is("OpenStdin") && is("ProcessConfig.tty")
	if r.Header.Get(outputEndedHeader) != "" && is("Running") && !mayEndEarly {
		return errExecCut
	}
	return writeJSON(w, http.StatusOK, e.Mirror.IDs.Replace(exec.Raw), nil)
}

// beginOutput is called when a raw stream begins. Its result must be called before the client can
// see that the stream has ended. Both do nothing unless the request records an exec's output.
func beginOutput(r *request) (end func(execs.Ending)) {
	if r.outputs == nil {
		return func(execs.Ending) {}
	}
	return r.outputs.Begin(r.vars["id"], r.caller.Name)
}

// outputWasCut reports whether the caller's output of the exec was cut off. If the output seemed
// to end normally, it sets outputEndedHeader, so that inspect can check that.
func outputWasCut(outputs *execs.Outputs, r *request) bool {
	ending := outputs.Take(r.vars["id"], r.caller.Name)
	if ending == execs.Whole {
		r.Header.Set(outputEndedHeader, "1")
	}
	return ending == execs.Cut
}
