package buildkit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// pass relays a call in both directions at once. Like every handler here, it returns an error only if it has
// written nothing.
func (l *link) pass(w http.ResponseWriter, r *http.Request) error { return l.passProgress(w, r, nil) }

// passProgress is pass for a call whose answers are the progress of b. If b is not nil, they are checked for images
// that it must not use.
func (l *link) passProgress(w http.ResponseWriter, r *http.Request, b *build) error {
	// The transport ignores the context while it waits for the client's next message.
	defer context.AfterFunc(r.Context(), func() { _ = r.Body.Close() })()
	resp, err := l.call(r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var body io.Reader = resp.Body
	if b != nil {
		body = &checkedProgress{stream: body, build: b}
	}
	l.relay(w, resp, body)
	return nil
}

// call makes the client's call on the engine.
func (l *link) call(r *http.Request) (*http.Response, error) {
	out := r.Clone(r.Context())
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", engineHost
	resp, err := l.engine.RoundTrip(out)
	if err != nil {
		return nil, l.broken(r.Context(), err)
	}
	resp.Request = out
	return resp, nil
}

// relay sends the client an answer whose messages are in body. httputil.ReverseProxy does not serve, because it
// resets the stream if the engine fails midway, where a gRPC client needs a status in the trailers.
func (l *link) relay(w http.ResponseWriter, resp *http.Response, body io.Reader) {
	header := w.Header()
	maps.Copy(header, resp.Header)
	w.WriteHeader(resp.StatusCode)
	if resp.Header.Get(statusHeader) != "" {
		return // this answer has only headers, which must end the stream and so are not flushed early
	}
	client := serve.Flushing(w)
	_, _ = client.Write(nil) // flushes the headers; an error comes again with the next write
	if _, err := io.Copy(client, body); err != nil {
		writeStatus(header, http.TrailerPrefix, l.broken(resp.Request.Context(), err))
		return
	}
	for name, values := range resp.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

// broken returns the error for a call that the engine did not finish.
func (l *link) broken(ctx context.Context, err error) error {
	return &statusError{unavailable, cmp.Or(context.Cause(ctx), fmt.Errorf("node %s: %w", l.Node, err))}
}
