package metrics

import (
	"fmt"
	"net/http"
)

// Probes answers /healthz while the process runs, and /readyz while unready returns nil.
func Probes(unready func() error) *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := unready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return routes
}

// Monitor answers the probes and /metrics. None of them names a node, a container or a client.
func (m *Metrics) Monitor(unready func() error) http.Handler {
	routes := Probes(unready)
	routes.Handle("GET /metrics", m.handler)
	return routes
}
