package api

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// stall sends the start of a request and then does nothing. It returns the handler's error.
func stall(t *testing.T, start string, handle handler) error {
	t.Helper()
	outcome := make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outcome <- serveWithStallLimit(w, &request{Request: r}, 10*time.Millisecond, handle)
	}))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, start); err != nil {
		t.Fatal(err)
	}
	return <-outcome
}

func TestStalledUploadIsGivenUp(t *testing.T) {
	const half = "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nhalf"
	err := stall(t, half, func(_ http.ResponseWriter, r *request) error {
		_, err := io.ReadAll(r.Body)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "stalled") {
		t.Errorf("the upload ended with %v", err)
	}
}

func TestReaderThatNeverReadsIsGivenUp(t *testing.T) {
	err := stall(t, "POST / HTTP/1.1\r\nHost: h\r\n\r\n", func(w http.ResponseWriter, _ *request) (err error) {
		for message := make([]byte, 1<<10); err == nil; {
			_, err = serve.Flushing(w).Write(message)
		}
		return err
	})
	if !strings.Contains(err.Error(), "timeout") {
		t.Errorf("the answer ended with %v", err)
	}
}
