package serve

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
)

// Client names the sender of a request. It uses the sender's certificate if there is one, then its
// user ID on this machine, and as a last resort its address.
func Client(r *http.Request) string {
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		certificate := r.TLS.PeerCertificates[0]
		return "certificate " + certificate.Subject.String() + " " + certificate.SerialNumber.String()
	}
	if conn, ok := r.Context().Value(connKey{}).(*net.UnixConn); ok {
		if uid, ok := peerUID(conn); ok {
			return "uid " + strconv.FormatUint(uint64(uid), 10)
		}
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // The host is empty on a unix socket.
	return "address " + host
}

// Until returns a copy of r that is cut off when end ends, unless done has been called by then. Its
// context is cancelled and its connection is closed, even if the connection has been hijacked.
func Until(end context.Context, r *http.Request) (_ *http.Request, done func()) {
	ctx, cancel := context.WithCancel(r.Context())
	stop := context.AfterFunc(end, func() {
		if conn, ok := ctx.Value(connKey{}).(net.Conn); ok {
			_ = conn.Close() // If the handler returned first, a cut stream could look complete.
		}
		cancel()
	})
	return r.WithContext(ctx), func() {
		stop()
		cancel()
	}
}

// Refusal returns a handler that responds with an error in an engine's format, and closes the
// connection. It is for the code that refuses a request before it reaches the API.
func Refusal(status int, message string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Connection", "close")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]string{"message": message}) // A client that has gone cannot be told.
	})
}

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
