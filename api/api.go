// Package api serves a cluster as the Docker Engine API.
//
// It answers as one engine would. Where a cluster cannot, it refuses with a
// message that names the cause and the way out.
//
// It is for the shoal command alone, which is all that can build a cluster. Its routes are
// promised to users, but its Go names may change in any release.
package api

import (
	"context"
	"net/http"
	"regexp"
	"runtime"

	"github.com/docker/docker/api/types/versions"
	"github.com/gorilla/mux"
	"github.com/moby/locker"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Options configure the API.
type Options struct {
	// Version is Shoal's own.
	Version string
	// CORS lets web pages of any origin call the API.
	CORS bool
	// Debug serves Go's profiles of this manager under /debug/pprof/.
	Debug bool
	// Peers reaches the other managers. It is nil in a cluster that can have none.
	Peers *peers.Link
	// Gate issues and revokes contexts.
	Gate *access.Gate
	// ExecDir is the folder in which execs with open outputs are noted, to outlast a restart.
	ExecDir string
	// StreamsEnd, if set, cuts off the answers that have no end of their own, such as events.
	StreamsEnd context.Context
	Log        logrus.FieldLogger
}

type server struct {
	Options
	cluster *cluster.Cluster
	router  *mux.Router
	outputs *execs.Outputs

	measuring locker.Locker // by node ID
}

// NewHandler returns the API of c. Its server must speak HTTP/1.1, which attach
// and exec need, and must set no read or write timeout, which would cut streams.
// Whoever reaches it is root on every node, so the listener must authenticate.
func NewHandler(c *cluster.Cluster, options Options) http.Handler {
	s := &server{Options: options, cluster: c, outputs: execs.OpenOutputs(options.ExecDir)}
	s.router = s.routes()
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Api-Version", engine.MaxAPIVersion)
	header.Set("Docker-Experimental", "false")
	header.Set("Ostype", "linux")
	header.Set("Server", "Shoal/"+s.Version+" ("+runtime.GOOS+")")

	if err := s.checkOrigin(w, r); err != nil {
		s.writeError(w, r, err)
		return
	}
	unversioned, err := stripVersion(r)
	if err != nil {
		s.writeError(w, r, err)
		return
	}
	s.router.ServeHTTP(w, unversioned)
}

var versionPrefix = regexp.MustCompile(`^/v([0-9.]+)/`)

type versionKey struct{}

// stripVersion moves the API version from the path to the context, so that the
// router has each pattern once.
func stripVersion(r *http.Request) (*http.Request, error) {
	match := versionPrefix.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return r, nil
	}
	version := match[1]
	switch {
	case versions.LessThan(version, engine.MinAPIVersion):
		return nil, fault.Invalid("client version %s is too old. Minimum supported API version is %s, please upgrade your client to a newer version",
			version, engine.MinAPIVersion)
	case versions.GreaterThan(version, engine.MaxAPIVersion):
		return nil, fault.Invalid("client version %s is too new. Maximum supported API version is %s", version, engine.MaxAPIVersion)
	}
	r = r.WithContext(context.WithValue(r.Context(), versionKey{}, version))
	url := *r.URL
	url.Path, url.RawPath = url.Path[len("/v")+len(version):], ""
	r.URL = &url
	return r, nil
}

// apiVersion returns the version that the client speaks.
func apiVersion(r *http.Request) string {
	if version, ok := r.Context().Value(versionKey{}).(string); ok {
		return version
	}
	return engine.MaxAPIVersion
}
