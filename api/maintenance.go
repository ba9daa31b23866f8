package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) maintenanceRoutes() []route {
	return []route{
		{post, "/shoal/v1" + containerPath + "/adopt", s.adoptContainer},
		{get, "/shoal/v1/rebalance", s.planRebalance},
		{post, "/shoal/v1/moves", s.moveContainer},
	}
}

func (s *server) adoptContainer(w http.ResponseWriter, r *http.Request) error {
	warnings, err := s.cluster.Adopt(r.Context(), mux.Vars(r)["name"])
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(report.Adoption{Warnings: append([]string{}, warnings...)}))
}

// removingStranded lets `docker rm` reach a container that only the store still has.
func (s *server) removingStranded(removeAnyOther handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		found, err := s.cluster.RemoveStranded(r.Context(), mux.Vars(r)["name"])
		if !found {
			return removeAnyOther(w, r)
		}
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}
}

func (s *server) planRebalance(w http.ResponseWriter, r *http.Request) error {
	moves, err := s.cluster.PlanRebalance(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(moves))
}

func (s *server) moveContainer(w http.ResponseWriter, r *http.Request) error {
	move, err := decodeJSON[report.Move](w, r)
	if err != nil {
		return err
	}
	if err := s.cluster.Move(r.Context(), move); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
