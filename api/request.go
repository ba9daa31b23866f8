package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// readJSON returns a request's body, which must be labelled as JSON.
func readJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); len(body) > 0 && mediaType != "application/json" {
		return nil, fault.Invalid("unsupported Content-Type header (%s): must be 'application/json'", contentType)
	}
	return body, limit.CheckJSON(body)
}

// readStored is readJSON for a body that may be kept in the store.
func readStored(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := readJSON(w, r)
	return body, cmp.Or(err, limit.Check("bytes to be stored", len(body), limit.StoredBytes))
}

// decodeJSON reads the body of one of Shoal's own routes.
func decodeJSON[T any](w http.ResponseWriter, r *http.Request) (document T, err error) {
	body, err := readJSON(w, r)
	if err != nil {
		return document, err
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return document, fault.Invalid("invalid JSON: %v", err)
	}
	return document, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit.BodyBytes))
	if err != nil {
		return nil, fmt.Errorf("read the request, of at most %d MiB: %w", limit.BodyBytes>>20, err)
	}
	return body, nil
}

// watchBody returns a function that gives up on what a handler left unread of a
// request's body. Once an answer has begun beside an upload, net/http would do
// that too late, and panic on the connection's next request.
func watchBody(w http.ResponseWriter, r *http.Request) (finish func()) {
	if r.ContentLength == 0 {
		return func() {}
	}
	body := &watchedBody{ReadCloser: r.Body}
	r.Body = body
	return func() {
		if !body.ended.Load() {
			_ = http.NewResponseController(w).Flush() // closing may wait for a client that waits for the answer
			_ = body.Close()
		}
	}
}

type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool // set by whichever goroutine sends the body on
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended.Store(true)
	}
	return n, err
}

// query returns a parameter without touching the body, as FormValue would.
func query(r *http.Request, key string) string { return r.URL.Query().Get(key) }

// flag reads a boolean parameter by an engine's rules.
func flag(r *http.Request, key string) bool {
	return !slices.Contains([]string{"", "0", "no", "false", "none"}, strings.ToLower(strings.TrimSpace(query(r, key))))
}

func filtersOf(r *http.Request) (filters.Args, error) {
	args, err := filters.FromJSON(query(r, "filters"))
	if err != nil {
		return args, err
	}
	return args, inventory.CheckFilterSize(args)
}
