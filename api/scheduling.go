package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (s *server) schedulingRoutes() []route {
	return []route{
		{post, "/shoal/v1/explain", s.explain},
		{get, "/shoal/v1" + containerPath + "/explain", s.explainContainer},
		{get, "/shoal/v1/queue", s.listWaiting},
	}
}

func (s *server) explain(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	explanation, err := s.cluster.Explain(r.Context(), body, createOptions(r))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(explanation))
}

func (s *server) explainContainer(w http.ResponseWriter, r *http.Request) error {
	explanation, err := s.cluster.ExplainContainer(r.Context(), mux.Vars(r)["name"])
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(explanation))
}

func (s *server) listWaiting(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.cluster.Waiting()))
}
