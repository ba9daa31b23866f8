package tunnel

import (
	"io"
	"net"
	"sync"
)

// Relay copies between two peers until both directions have ended or either fails, and then
// closes both. Unlike Join it takes neither for the server, and between two TCP sockets
// Linux moves the bytes without copying them.
func Relay(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	pass := func(dst, src net.Conn) {
		if _, err := io.Copy(dst, src); err != nil {
			Abort(dst, src) // either may be the one that failed
			return
		}
		closeWrite(dst)
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
}

// Abort closes connections, with a reset where it can: an orderly close would pass a stream
// that was cut short off as a whole one.
func Abort(conns ...net.Conn) {
	for _, conn := range conns {
		resetOnClose(conn, true)
	}
	for _, conn := range conns {
		_ = beneath(conn).Close() // TLS would say farewell
	}
}

// resetOnClose chooses how a TCP connection ends when it is closed.
func resetOnClose(conn net.Conn, reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	if socket, ok := beneath(conn).(*net.TCPConn); ok {
		_ = socket.SetLinger(seconds) // fails only for a connection that has ended
	}
}

// beneath returns the socket that a connection runs on.
func beneath(conn net.Conn) net.Conn {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	if w, ok := conn.(*wire); ok {
		return w.Conn
	}
	return conn
}
