package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// stallLimit is for the few routes that make others wait. While a load or a pull runs, the tags on
// its node are not corrected, and while a volume moves, nobody can use it.
const stallLimit = 2 * time.Minute

// serveWithStallLimit gives up on a client that stops reading the response, or stops in the middle of its upload.
func serveWithStallLimit(w http.ResponseWriter, r *request, limit time.Duration, handle handler) error {
	deadlines := http.NewResponseController(w)
	if r.ContentLength != 0 {
		r.Body = &timedUpload{ReadCloser: r.Body, deadlines: deadlines, limit: limit}
	}
	defer func() { _ = deadlines.SetWriteDeadline(time.Time{}) }() // The connection may carry another request.
	return handle(timedResponse{w, deadlines, limit}, r)
}

type timedResponse struct {
	http.ResponseWriter
	deadlines *http.ResponseController
	limit     time.Duration
}

func (t timedResponse) Write(p []byte) (int, error) {
	_ = t.deadlines.SetWriteDeadline(time.Now().Add(t.limit)) // This also covers the flush that follows.
	return t.ResponseWriter.Write(p)
}

func (t timedResponse) Unwrap() http.ResponseWriter { return t.ResponseWriter }

// A timedUpload limits the pauses in a request's body. It sets no limit for the first byte, because
// the body may be piped from a build that is still running.
type timedUpload struct {
	io.ReadCloser
	deadlines *http.ResponseController
	limit     time.Duration
	begun     bool
}

func (u *timedUpload) Read(p []byte) (int, error) {
	if u.begun {
		_ = u.deadlines.SetReadDeadline(time.Now().Add(u.limit))
	}
	n, err := u.ReadCloser.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, fmt.Errorf("the upload has stalled for %s", u.limit)
	}
	u.begun = true
	_ = u.deadlines.SetReadDeadline(time.Time{})
	return n, err
}
