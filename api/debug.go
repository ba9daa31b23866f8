package api

import (
	"net/http"
	"net/http/pprof" //nolint:gosec // nothing serves http.DefaultServeMux

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// debugRoutes are where an engine has them. Each manager answers for itself.
func (s *server) debugRoutes() []route { return []route{{get, "/debug/pprof/{name:.*}", s.profile}} }

func (s *server) profile(w http.ResponseWriter, r *http.Request) error {
	if !s.Debug {
		return fault.NotFound("profiles are off: start the manager with --debug")
	}
	switch mux.Vars(r)["name"] { // there is no cmdline, which may hold a token
	case "profile":
		pprof.Profile(w, r)
	case "trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
	return nil
}
