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

// ownHeaders describe the manager, whichever engine answered.
var ownHeaders = map[string]bool{"Api-Version": true, "Docker-Experimental": true, "Ostype": true, "Server": true}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// engineHandler passes a request on to an engine, under a path.
type engineHandler func(w http.ResponseWriter, r *http.Request, e *engine.Engine, path string) error

// callFor returns the call that passes a request on to an engine, under path.
func callFor(r *http.Request, path string) engine.Call {
	call := engine.Call{Method: r.Method, Path: path, Version: apiVersion(r), Query: r.URL.Query(), Header: r.Header.Clone()}
	for _, name := range hopHeaders {
		call.Header.Del(name)
	}
	if r.ContentLength != 0 {
		call.Body, call.Length = r.Body, r.ContentLength
	}
	return call
}

// forward passes a request on to an engine, and its answer back as it comes.
func forward(w http.ResponseWriter, r *http.Request, e *engine.Engine, path string) error {
	resp, err := send(w, r, e, callFor(r, path))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	relay(w, resp)
	return nil
}

// send makes a call that may carry the request's body.
func send(w http.ResponseWriter, r *http.Request, e *engine.Engine, call engine.Call) (*http.Response, error) {
	if call.Body != nil {
		keepUploading(w)
	}
	resp, err := e.Do(r.Context(), call)
	if err == nil {
		restoreNameInAnswer(resp, r, call.Path)
	}
	return resp, err
}

// keepUploading is for an engine that answers before an upload has ended. The
// server would otherwise throw the rest of the upload away.
func keepUploading(w http.ResponseWriter) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
}

// relay copies an engine's answer to the client.
func relay(w http.ResponseWriter, resp *http.Response) {
	relayBody(relayHead(w, resp), resp.Body)
}

// relayHead copies the head of an answer, and returns where its body goes. The
// head of a stream is sent at once: `docker run` starts nothing until it has
// that of its wait.
func relayHead(w http.ResponseWriter, resp *http.Response) io.Writer {
	for name, values := range resp.Header {
		if !ownHeaders[name] {
			w.Header()[name] = values
		}
	}
	for _, name := range hopHeaders {
		w.Header().Del(name)
	}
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
