package api

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// sighting tells the primary what this manager has seen, so it is never passed on.
func (s *server) sighting(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.cluster.Sighting(query(r, "node"), mux.Vars(r)["id"])))
}
