package api

import (
	"io"
	"net/http"
	"net/http/pprof"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// systemHandlers serve the requests that are about this manager process, and not about the cluster.
type systemHandlers struct {
	cors, debug bool
}

func (systemHandlers) ping(w http.ResponseWriter, _ *request) error {
	header := w.Header()
	header.Set("Builder-Version", "2")
	header.Set("Cache-Control", "no-cache, no-store, must-revalidate")
	header.Set("Pragma", "no-cache")
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("Swarm", string(swarm.LocalNodeStateInactive))
	_, _ = io.WriteString(w, "OK") // net/http drops this for a HEAD.
	return nil
}

// profile serves Go's profiles of this manager, under the paths at which an engine has its own.
func (h systemHandlers) profile(w http.ResponseWriter, r *request) error {
	if !h.debug {
		return fault.NotFound("profiles are off: start the manager with --debug")
	}
	switch r.name() { // The command line is not served, because it may hold a token.
	case "profile":
		pprof.Profile(w, r.Request)
	case "trace":
		pprof.Trace(w, r.Request)
	default:
		pprof.Index(w, r.Request)
	}
	return nil
}

// preflight answers a browser's CORS preflight request.
func (h systemHandlers) preflight(w http.ResponseWriter, _ *request) error {
	if h.cors {
		w.Header().Set("Access-Control-Allow-Headers",
			"Origin, X-Requested-With, Content-Type, Accept, X-Registry-Auth, X-Registry-Config")
		w.Header().Set("Access-Control-Allow-Methods", "HEAD, GET, POST, DELETE, PUT, OPTIONS")
	}
	w.WriteHeader(http.StatusOK)
	return nil
}

// fromHTTP makes a handler of one that writes its own errors.
func fromHTTP(h http.Handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		h.ServeHTTP(w, r.Request)
		return nil
	}
}
