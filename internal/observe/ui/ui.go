// Package ui serves the web page that shows a cluster live, and forwards the page's few
// requests to a manager with the credentials of whoever runs it.
package ui

import (
	"context"
	"crypto/rand"
	"embed"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"

	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

//go:embed page
var embedded embed.FS

// policy lets the page load only its own files, and makes the browser refuse to parse a string as markup.
const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'"

// allowedPaths are all the paths of a manager that the page can read.
var allowedPaths = regexp.MustCompile(`^/(events|shoal/v1/(status|containers(/[0-9a-f]+(/explain)?)?))$`)

// A Manager answers the page's requests. Its errors have a class from errdefs.
type Manager interface {
	Call(ctx context.Context, method, path string, query url.Values, doc any) (io.ReadCloser, error)
}

// New returns the page's server. It calls invite with each ticket that will let one browser
// in: at once, and again whenever the last has been used. The calls come one at a time.
func New(manager Manager, invite func(ticket string)) http.Handler {
	files, _ := fs.Sub(embedded, "page") // the folder is embedded above
	auth := &auth{token: rand.Text(), invite: invite}
	auth.newTicket()
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("POST /session", auth.signIn)
	routes.Handle("GET /api/", auth.require(http.StripPrefix("/api", forward(manager))))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func forward(manager Manager) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !allowedPaths.MatchString(r.URL.Path) {
			http.NotFound(w, r)
			return
		}
		answer, err := manager.Call(r.Context(), http.MethodGet, r.URL.Path, r.URL.Query(), nil)
		if err != nil {
			http.Error(w, err.Error(), errhttp.ToHTTP(err))
			return
		}
		defer answer.Close()
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).Flush() // a failure shows at the next write
		if _, err := io.Copy(serve.Flushing(w), answer); err != nil {
			panic(http.ErrAbortHandler) // so that the browser does not take a partial answer for a whole one
		}
	}
}
