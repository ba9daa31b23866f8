// Package ui serves the web page that shows a cluster live, and passes the page's few
// questions on to a manager with the credentials of whoever runs it.
package ui

import (
	"embed"
	"io"
	"io/fs"
	"net/http"
	"regexp"

	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

//go:embed page
var embedded embed.FS

// policy lets the page run its own files and nothing else, and makes the browser refuse
// any text that it is asked to take for markup.
const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// questions are all the paths of a manager that the page can read.
var questions = regexp.MustCompile(`^/(events|shoal/v1/(status|containers(/[0-9a-f]+(/explain)?)?))$`)

// New returns the page's server. It calls invite with each ticket that will let one browser
// in: at once, and again whenever the last has been used. The calls come one at a time.
func New(manager *remote.Manager, invite func(ticket string)) http.Handler {
	files, _ := fs.Sub(embedded, "page") // it is there
	door := newDoor(invite)
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("POST /session", door.admit)
	routes.Handle("GET /api/", door.guard(http.StripPrefix("/api", ask(manager))))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func ask(manager *remote.Manager) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !questions.MatchString(r.URL.Path) {
			http.NotFound(w, r)
			return
		}
		answer, err := manager.Call(r.Context(), http.MethodGet, r.URL.Path, r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), errhttp.ToHTTP(err))
			return
		}
		defer answer.Close()
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).Flush() // a failure shows at the next write
		if _, err := io.Copy(serve.Flushing(w), answer); err != nil {
			panic(http.ErrAbortHandler) // lest a part be taken for the whole
		}
	}
}
