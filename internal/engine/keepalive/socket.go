package keepalive

import (
	"errors"
	"net"
	"os"
	"time"
)

// usualFileLimit stands in where the system tells of none.
const usualFileLimit = 4096

// Socket returns the connection beneath layers such as TLS.
func Socket(conn net.Conn) net.Conn {
	if layered, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return Socket(layered.NetConn())
	}
	return conn
}

// abort closes a connection without the goodbye of TLS, which can block for seconds.
func abort(conn net.Conn) { _ = Socket(conn).Close() }

// isQuiet reports whether an idle connection is open, and the server has said nothing on it.
func isQuiet(conn net.Conn) bool {
	socket := Socket(conn)
	if quiet, known := peek(socket); known {
		return quiet
	}
	_ = socket.SetReadDeadline(time.Unix(1, 0)) // a pipe tells of its end first
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && socket.SetReadDeadline(time.Time{}) == nil
}
