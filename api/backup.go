package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// dumpStore serves the state for a backup. The keys are not in the store.
func (s *server) dumpStore(w http.ResponseWriter, r *http.Request) error {
	dump, err := s.cluster.DumpStore(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(dump))
}
