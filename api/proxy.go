package api

import (
	"io"
	"net/http"
	"sync"

	"github.com/shoal-cluster/shoal/internal/view"
)

// hopHeaders must not cross a proxy. Most of them describe a single connection. With either of
// the last two, net/http would send a request again after a lost response.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect",
	"Idempotency-Key", "X-Idempotency-Key",
}

func removeHopHeaders(header http.Header) {
	for _, name := range hopHeaders {
		header.Del(name)
	}
}

// ownHeaders describe the manager, so an engine's values for them are not relayed.
var ownHeaders = map[string]bool{"Api-Version": true, "Docker-Experimental": true, "Ostype": true, "Server": true}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// An engineHandler serves a request for which the engine has been chosen. Path is the request's path on that engine.
type engineHandler func(w http.ResponseWriter, r *request, e *view.Engine, path string) error

// proxy sends a request to an engine, and relays the response as it comes.
//
// It is not an httputil.ReverseProxy, because a failure must come back as an error for the route's
// policy to act on, and because the call must go through the engine's own client.
func proxy(w http.ResponseWriter, r *request, e *view.Engine, path string) error {
	keepUploading(w)
	resp, err := e.Do(r.Context(), r.call(path))
	return relayAndClose(w, resp, err)
}

// relayAndClose relays the response to a call if err is nil, and returns err.
func relayAndClose(w http.ResponseWriter, resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	relay(w, resp)
	return nil
}

// keepUploading lets the request's body be read after the response has begun. An engine may
// respond before an upload has ended, and net/http would otherwise discard the rest of the upload.
func keepUploading(w http.ResponseWriter) {
	_ = http.NewResponseController(w).EnableFullDuplex() // This cannot fail for HTTP/1.
}

// relay copies the response of an engine, or of the primary, to the client.
func relay(w http.ResponseWriter, resp *http.Response) {
	buffer, _ := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	if _, err := io.CopyBuffer(relayHeader(w, resp), resp.Body, buffer[:]); err != nil {
		abort()
	}
}

// relayHeader copies the status and header of a response, and returns the writer for its body. A
// stream's header is sent at once: `docker run` does not start its container until it has the
// header of its wait.
func relayHeader(w http.ResponseWriter, resp *http.Response) io.Writer {
	for name, values := range resp.Header {
		if !ownHeaders[name] {
			w.Header()[name] = values
		}
	}
	removeHopHeaders(w.Header())
	if resp.ContentLength < 0 {
		return beginStream(w, resp.StatusCode)
	}
	w.WriteHeader(resp.StatusCode)
	return w
}
