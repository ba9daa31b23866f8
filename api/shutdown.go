package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// endless tells, by route, the requests that a stopping manager would wait for in vain.
var endless = map[string]func(*http.Request) bool{
	"GET /events":                  func(*http.Request) bool { return true },
	"GET /containers/{name}/logs":  func(r *http.Request) bool { return flag(r, "follow") },
	"GET /containers/{name}/stats": func(r *http.Request) bool { return !r.URL.Query().Has("stream") || flag(r, "stream") },
}

func (s *server) cutShort(r route, handle http.Handler) http.Handler {
	isEndless := endless[r.String()]
	if isEndless == nil || s.StreamsEnd == nil {
		return handle
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if isEndless(request) {
			var done func()
			request, done = serve.Until(s.StreamsEnd, request)
			defer done()
		}
		handle.ServeHTTP(w, request)
	})
}
