package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/manager/access"
)

// match returns the row that serves a request.
func match(s *server, method, path string) *route {
	var found mux.RouteMatch
	if !s.router.Match(httptest.NewRequest(method, path, nil), &found) {
		return &notFound
	}
	return s.routes[found.Route]
}

func TestEveryRouteHasASoundPolicy(t *testing.T) {
	// These routes change nothing, though their method says that they might.
	notAudited := map[string]bool{
		"POST /containers/{name}/wait": true, "POST /containers/{name}/resize": true, "POST /exec/{id}/resize": true,
		"POST /auth": true, "POST /shoal/v1/explain": true, "OPTIONS /{path}": true,
	}
	for _, row := range idleServer(Options{}).routes {
		name, reads := row.method+" "+row.pattern(), row.method == http.MethodGet || row.method == http.MethodHead
		switch {
		case row.role == 0 || row.servedBy == 0 || row.handle == nil:
			t.Errorf("%s must say who may call it, who serves it, and how", name)
		case row.has(unserved):
		case !reads && (row.role == access.Reader || row.has(resendable)):
			t.Errorf("%s is not a read, so it must be neither open to readers nor resendable", name)
		case !reads && row.has(audited) == notAudited[name]:
			t.Errorf("%s must either be audited, or be listed in this test as changing nothing", name)
		case row.role != access.Reader && (row.conceal != nil || row.has(secretDetails)):
			t.Errorf("%s hides secrets from readers, who cannot call it", name)
		case row.has(aboutContainer|changesPorts) && !strings.HasPrefix(row.path, containerPath):
			t.Errorf("%s names no container", name)
		case row.has(aboutExec|opensExecOutput|checksExecOutput) && !strings.HasPrefix(row.path, "/exec/{id}"):
			t.Errorf("%s names no exec", name)
		}
	}
}

func TestNoRouteIsHiddenByAnEarlierOne(t *testing.T) {
	s := idleServer(Options{})
	for _, row := range s.routes {
		if row.has(unserved) {
			continue
		}
		if got := match(s, row.method, example(row.pattern())); got != row {
			t.Errorf("%s %s is served by the row for %s", row.method, row.path, got.path)
		}
	}
}
