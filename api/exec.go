package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

func (s *server) createExec(w http.ResponseWriter, r *http.Request, c *engine.Container) error {
	answer, err := c.Engine.FetchCreated(r.Context(), callFor(r, pathOn(r, c)))
	if err != nil {
		return err
	}
	id := answer.Get("Id").Str
	trail.Name(r.Context(), id)
	s.cluster.Execs().Add(id, c.Engine)
	return writeJSON(w, http.StatusCreated, answer.Raw)
}

func inspectExec(w http.ResponseWriter, r *http.Request, e *engine.Engine, path string) error {
	answer, err := e.FetchObject(r.Context(), callFor(r, path))
	if err != nil {
		return err
	}
	if err := checkNotCut(r, answer); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, answer.Raw)
}

// onExec passes a request to the engine that runs the exec.
func (s *server) onExec(pass engineHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		e, err := s.cluster.Execs().Find(r.Context(), mux.Vars(r)["id"])
		if err != nil {
			return err
		}
		return pass(w, r, e, r.URL.Path)
	}
}
