package api

import (
	"io"
	"net/http"
	"net/http/pprof"
	"runtime"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// versionTag begins the version that Shoal reports. Tools recognise a cluster by it.
const versionTag = "swarm/"

// systemHandlers serve the requests that are about this manager process, and not about the cluster.
type systemHandlers struct {
	version     string // Shoal's own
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

func (h systemHandlers) describeVersion(w http.ResponseWriter, _ *request) error {
	version := types.Version{
		Version:       versionTag + h.version,
		APIVersion:    engine.MaxAPIVersion,
		MinAPIVersion: engine.MinAPIVersion,
		GoVersion:     runtime.Version(),
		Os:            "linux",
		Arch:          runtime.GOARCH,
	}
	version.Platform.Name = "Shoal"
	// The CLI prints the component named Engine, and invents an empty one if there is none.
	version.Components = []types.ComponentVersion{{Name: "Engine", Version: version.Version, Details: map[string]string{
		"ApiVersion": version.APIVersion, "MinAPIVersion": version.MinAPIVersion,
		"GoVersion": version.GoVersion, "Os": version.Os, "Arch": version.Arch, "Experimental": "false",
	}}}
	return writeValue(w, http.StatusOK, version, nil)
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
