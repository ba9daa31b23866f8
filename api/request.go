package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// A request is an HTTP request, together with what the API has found out about it.
// Its URL's path has no API version.
type request struct {
	*http.Request
	caller  access.Caller
	version string          // of the API, as the client speaks it
	served  engine.APIRange // the versions that the client could have asked for
	route   *route
	vars    map[string]string // the values of the wildcards in the route's path
	params  url.Values        // the query, which must not be changed

	// vetted, if set, is the public ID of the only container that the request may be for.
	vetted string
	// outputs is where to record how the response's raw stream ends. It is nil unless that is wanted.
	outputs *execs.Outputs
	// servedElsewhere is set if another manager serves the request, and so writes it to the audit log.
	servedElsewhere bool
}

// name returns the name or the ID that the request's path has in place of {name}.
func (r *request) name() string { return r.vars["name"] }

// query returns a parameter. Unlike FormValue, it does not read the body.
func (r *request) query(key string) string { return r.params.Get(key) }

func (r *request) flag(key string) bool { return serve.Flag(r.params, key) }

// olderThan reports whether the client speaks an API version before the given one.
func (r *request) olderThan(version string) bool { return versions.LessThan(r.version, version) }

// call returns the call that sends the request to an engine under the given path. Its query and
// header are copies, which may be changed.
func (r *request) call(path string) engine.Call {
	call := engine.Call{Method: r.Method, Path: path, Version: r.version, Query: r.URL.Query(), Header: r.Header.Clone()}
	removeHopHeaders(call.Header)
	if r.ContentLength != 0 {
		call.Body, call.Length = r.Body, r.ContentLength
	}
	return call
}

// reading returns a handler that reads a request's input, such as its filters or its body, and passes that to handle.
func reading[T any](read func(*request) (T, error), handle func(http.ResponseWriter, *request, T) error) handler {
	return func(w http.ResponseWriter, r *request) error {
		input, err := read(r)
		if err != nil {
			return err
		}
		return handle(w, r, input)
	}
}

func readFilters(r *request) (filters.Args, error) {
	args, err := filters.FromJSON(r.query("filters"))
	if err != nil {
		return args, err
	}
	return args, inventory.CheckFilterSize(args)
}

// readJSON returns a request's body, which must be labelled as JSON.
func readJSON(r *request) ([]byte, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	contentType := r.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); len(body) > 0 && mediaType != "application/json" {
		return nil, fault.Invalid("unsupported Content-Type header (%s): must be 'application/json'", contentType)
	}
	return body, limit.CheckJSON(body)
}

// readStored is readJSON for a body that may be kept in the store, and so has a lower limit.
func readStored(r *request) ([]byte, error) {
	body, err := readJSON(r)
	return body, cmp.Or(err, limit.Check("bytes to be stored", len(body), limit.StoredBytes))
}

// decodeJSON reads the body of one of Shoal's own routes.
func decodeJSON[T any](r *request) (document T, err error) {
	body, err := readJSON(r)
	if err != nil {
		return document, err
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return document, fault.Invalid("invalid JSON: %v", err)
	}
	return document, nil
}

func readBody(r *request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, limit.BodyBytes))
	if err != nil {
		return nil, fmt.Errorf("read the request, of at most %d MiB: %w", limit.BodyBytes>>20, err)
	}
	return body, nil
}

// watchBody returns a function that closes the request's body if the handler has not read all of
// it. When a response has begun during an upload, net/http would close the body too late, and then
// panic on the connection's next request.
func watchBody(w http.ResponseWriter, r *request) (finish func()) {
	if r.ContentLength == 0 {
		return func() {}
	}
	body := &watchedBody{ReadCloser: r.Body}
	r.Body = body
	return func() {
		if !body.ended.Load() {
			_ = http.NewResponseController(w).Flush() // Close may wait for a client that is waiting for the response.
			_ = body.Close()
		}
	}
}

type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool // set by whichever goroutine reads the body
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended.Store(true)
	}
	return n, err
}
