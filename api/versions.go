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
// table needs each path only once. A path without a version means the newest.
func (s *server) takeVersion(w http.ResponseWriter, r *request) error {
	r.served = s.versions.Served(r.Context())
	r.version = r.served.Max
	if match := versionPrefix.FindStringSubmatch(r.URL.Path); match != nil {
		r.version = match[1]
		url := *r.URL
		url.Path, url.RawPath = url.Path[len("/v")+len(r.version):], ""
		r.URL = &url
	}
	switch {
	case r.served.Contains(r.version) || !engine.KnownAPI.Contains(r.version):
	case r.caller.Forwarded(): // The client has negotiated with another manager, whose range may be wider.
		r.served = engine.KnownAPI
	case s.leadership.AwaitReady(r.Context()) == nil: // The client may have negotiated before this manager restarted.
		r.served = s.versions.Served(r.Context())
	}

	w.Header().Set("Api-Version", r.served.Max)
	switch {
	case r.olderThan(r.served.Min):
		return fault.Invalid("client version %s is too old. Minimum supported API version is %s, "+
			"please upgrade your client to a newer version", r.version, r.served.Min)
	case versions.GreaterThan(r.version, r.served.Max):
		return fault.Invalid("client version %s is too new. Maximum supported API version is %s", r.version, r.served.Max)
	}
	return nil
}
