package serve

import (
	"io"
	"net/http"
)

// Flushing returns a writer that sends each write to the client at once.
func Flushing(w http.ResponseWriter) io.Writer { return flushingWriter{w} }

type flushingWriter struct{ w http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
