package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// monitorRoutes are about the manager that is asked, so none is passed on.
func (s *server) monitorRoutes() []route {
	monitor := s.cluster.Metrics().Monitor(s.cluster.Unready)
	handle := func(w http.ResponseWriter, r *http.Request) error {
		monitor.ServeHTTP(w, r)
		return nil
	}
	return []route{{get, "/metrics", handle}, {get, "/healthz", handle}, {get, "/readyz", handle}}
}

// pictureRoutes are what `shoal status` and `shoal ui` show.
func (s *server) pictureRoutes() []route {
	return []route{
		{get, "/shoal/v1/status", s.status},
		{get, "/shoal/v1/containers", s.listHoldings},
		{get, "/shoal/v1" + containerPath, s.describeHolding},
	}
}

func (s *server) status(w http.ResponseWriter, r *http.Request) error {
	if flag(r, "measure") {
		s.cluster.MeasureLoad(r.Context())
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.cluster.Status()))
}

func (s *server) listHoldings(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.cluster.Holdings(r.URL.Query()["node"], query(r, "search"))))
}

func (s *server) describeHolding(w http.ResponseWriter, r *http.Request) error {
	holding, err := s.cluster.Holding(mux.Vars(r)["name"])
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(holding))
}

func (s *server) diagnose(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.cluster.Diagnose(r.Context())))
}
