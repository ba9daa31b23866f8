package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// forReaders is the routes that a read-only context may use: they list, inspect, or read
// logs, stats and events. A route that is not here is closed to it, whatever its method.
// One whose answer has environment variables or options must be in secretsOf too.
var forReaders = setOf(
	"HEAD /_ping", "GET /_ping", "GET /version", "GET /info", "GET /events",
	"GET /containers/json", "GET /containers/ps", "GET /containers/{name}/json", "GET /containers/{name}/logs", "GET /containers/{name}/stats",
	"GET /exec/{id}/json", "GET /images/json", "GET /images/{name}/json",
	"GET /volumes", "GET /volumes/{name}", "GET /networks", "GET /networks/", "GET /networks/{name}", "GET /nodes", "GET /nodes/{id}",
	"GET /metrics", "GET /healthz", "GET /readyz",
	"GET /shoal/v1/status", "GET /shoal/v1/queue",
	"GET /shoal/v1/containers", "GET /shoal/v1/containers/{name}", "GET /shoal/v1/containers/{name}/explain",
)

// authorized keeps read-only contexts off a route that is not for them, and keeps secrets from
// them on one that is. The manager that a client calls does this, whichever manager answers.
func (s *server) authorized(r route, handle handler) handler {
	open, conceal, isLogs := forReaders[r.String()], secretsOf[r.String()], r.String() == "GET /containers/{name}/logs"
	return func(w http.ResponseWriter, request *http.Request) error {
		switch grant, _ := access.GrantOf(request); {
		case !grant.ReadOnly:
			return handle(w, request)
		case !open:
			return fault.Forbidden("context %s is read-only: it can list, inspect, and read logs, stats and events", grant.Name)
		case isLogs && flag(request, "details"):
			return fault.Forbidden("context %s is read-only, and a log's details can hold the values of environment variables: leave out --details", grant.Name)
		}
		return s.serveConcealed(w, request, handle, conceal)
	}
}

func setOf(members ...string) map[string]bool {
	set := map[string]bool{}
	for _, member := range members {
		set[member] = true
	}
	return set
}
