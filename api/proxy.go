package api

import (
	"io"
	"net/http"
	"sync"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// hopHeaders do not cross a proxy. Most are about one connection. With either of the last
// two, net/http would send a request again after a lost answer.
var hopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect",
	"Idempotency-Key", "X-Idempotency-Key",
}

func removeHopHeaders(header http.Header) {
	for _, name := range hopHeaders {
		header.Del(name)
	}
}

// ownHeaders describe the manager, whichever engine answered.
var ownHeaders = map[string]bool{"Api-Version": true, "Docker-Experimental": true, "Ostype": true, "Server": true}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// An engineHandler serves a request for which the engine has been chosen. Path is the request's path on that engine.
type engineHandler func(w http.ResponseWriter, r *request, e *engine.Engine, path string) error

// proxy sends a request to an engine, and relays the response as it comes.
func proxy(w http.ResponseWriter, r *request, e *engine.Engine, path string) error {
	resp, err := e.Do(r.Context(), r.streamingCall(w, path))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	relay(w, resp)
	return nil
}

// keepUploading is for an engine that answers before an upload has ended. The
// server would otherwise throw the rest of the upload away.
func keepUploading(w http.ResponseWriter) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
}

// relay copies an engine's answer to the client.
func relay(w http.ResponseWriter, resp *http.Response) {
	relayBody(relayHeader(w, resp), resp.Body)
}

// relayHeader copies the head of an answer, and returns where its body goes. The
// head of a stream is sent at once: `docker run` starts nothing until it has
// that of its wait.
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

func relayBody(dst io.Writer, body io.Reader) {
	buffer, _ := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	if _, err := io.CopyBuffer(dst, body, buffer[:]); err != nil {
		abort()
	}
}
