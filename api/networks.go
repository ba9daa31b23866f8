package api

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) listNetworks(w http.ResponseWriter, r *http.Request) error {
	args, err := filtersOf(r)
	if err != nil {
		return err
	}
	summaries, err := s.cluster.Networks().List(args)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Array(summaries))
}

func (s *server) inspectNetwork(w http.ResponseWriter, r *http.Request) error {
	document, err := s.cluster.Networks().Inspect(r.Context(), mux.Vars(r)["name"], callFor(r, ""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func (s *server) removeNetwork(w http.ResponseWriter, r *http.Request) error {
	if err := s.cluster.Networks().Remove(r.Context(), mux.Vars(r)["name"]); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// connecting serves connect and disconnect, whose body names the container.
func connecting(change func(ctx context.Context, network string, body []byte, apiVersion string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := readJSON(w, r)
		if err != nil {
			return err
		}
		return change(r.Context(), mux.Vars(r)["name"], body, apiVersion(r))
	}
}
