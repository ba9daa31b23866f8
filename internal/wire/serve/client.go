package serve

import (
	"net"
	"net/http"
	"strconv"
)

// Client names whoever sent a request: by its certificate, else by its user on
// this machine, else by its address.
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
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // a unix socket's peers have no address
	return "address " + host
}
