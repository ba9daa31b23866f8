package api

import (
	"net/http"
	"regexp"

	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

var versionPrefix = regexp.MustCompile(`^/v([0-9.]+)/`)

// takeVersion moves the API version from the request's path to its version field, so that the
// table needs each path only once.
func (s *server) takeVersion(w http.ResponseWriter, r *request) error {
	w.Header().Set("Api-Version", engine.MaxAPIVersion)
	r.version = engine.MaxAPIVersion
	match := versionPrefix.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return nil
	}
	switch r.version = match[1]; {
	case r.olderThan(engine.MinAPIVersion):
		return fault.Invalid("client version %s is too old. Minimum supported API version is %s, "+
			"please upgrade your client to a newer version", r.version, engine.MinAPIVersion)
	case versions.GreaterThan(r.version, engine.MaxAPIVersion):
		return fault.Invalid("client version %s is too new. Maximum supported API version is %s",
			r.version, engine.MaxAPIVersion)
	}
	url := *r.URL
	url.Path, url.RawPath = url.Path[len("/v")+len(r.version):], ""
	r.URL = &url
	return nil
}
