package api

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
)

// sink is a client that costs nothing, so that what net/http allocates for a chunk is left out.
type sink struct{ header http.Header }

func (s sink) Header() http.Header       { return s.header }
func (sink) WriteHeader(int)             {}
func (sink) Write(p []byte) (int, error) { return len(p), nil }
func (sink) Flush()                      {}

// BenchmarkRelay relays streamed answers of several sizes. All allocate the same.
func BenchmarkRelay(b *testing.B) {
	for _, size := range []int{1 << 20, 16 << 20, 256 << 20} {
		b.Run(fmt.Sprintf("%dMiB", size>>20), func(b *testing.B) {
			stream := make([]byte, size)
			b.ReportAllocs()
			for b.Loop() {
				body := io.NopCloser(struct{ io.Reader }{bytes.NewReader(stream)}) // comes in chunks
				relay(sink{http.Header{}}, &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: body})
			}
		})
	}
}
