// Package tunnel joins two connections into one byte stream.
//
// Docker signals the end of stdin by closing one direction of a connection
// while output still flows in the other, so each direction ends on its own.
//
// Output that is cut off must never look complete to its receiver. Between Shoal's own processes, a
// stream is complete only if it ends with TLS's closing alert. Other TCP peers get a reset for a cut,
// and so do those of a [Resettable].
package tunnel

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// linger is how long a client has to hang up once the output has ended.
// Closing sooner, with its input unread, would reset the connection and could
// discard the end of the output.
const linger = 30 * time.Second

// HangUpPoll is how often to ask HungUp.
const HangUpPoll = 2 * time.Second

// Join copies between client and server until the server's output has ended
// or the client has failed, and then closes both.
func Join(client, server net.Conn) { JoinThrough(client, server, client, func(bool) {}) }

// JoinThrough is Join, with the output written to toClient. If the output ends or is cut while
// the client is still connected, it calls outputEnds before the client can notice.
func JoinThrough(client, server net.Conn, toClient io.Writer, outputEnds func(cut bool)) {
	resetOnClose(client, true) // The kernel then reports a cut even if this process is killed.
	var clientLeft atomic.Bool
	closeBoth := func() {
		_ = client.Close()
		_ = server.Close()
	}
	defer closeBoth()

	outputEnded := make(chan struct{})
	var input sync.WaitGroup
	defer input.Wait()
	input.Go(func() {
		// A server that has stopped reading may still have output on its way,
		// so only the client's failure ends the other direction.
		source := &recordingReader{conn: client}
		if err := pump(server, source); err != nil && !source.failed {
			_, _ = io.Copy(io.Discard, source)
		}
		if !source.failed {
			closeWrite(server)
		}
		if source.failed || awaitHangUp(client, outputEnded) {
			clientLeft.Store(true)
			closeBoth()
		}
	})
	defer close(outputEnded)

	output := &recordingReader{conn: server}
	err := pump(toClient, output)
	whole := err == nil || output.failed && leftInputUnread(server, err)
	if (whole || output.failed) && !clientLeft.Load() {
		outputEnds(!whole)
	}
	if !whole {
		Abort(client, server)
		return
	}
	resetOnClose(client, false)
	closeWrite(client)
	_ = client.SetReadDeadline(time.Now().Add(linger))
	_ = server.SetWriteDeadline(time.Now().Add(linger))
}

// leftInputUnread reports whether a failed read only means that the server closed without
// reading all of its input. A unix socket reports that after it has delivered all output.
func leftInputUnread(server net.Conn, err error) bool {
	return errors.Is(err, syscall.ECONNRESET) && server.LocalAddr().Network() == "unix"
}

// pump is io.Copy with a buffer that grows if the stream proves to be a large one.
func pump(dst io.Writer, src io.Reader) error {
	if _, err := io.CopyN(dst, src, bulkSize); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	// The wrappers hide the sockets' ReadFrom and WriteTo methods, which would ignore the buffer.
	_, err := io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, bulkSize/2))
	return err
}

// awaitHangUp reports whether a client that has ended its input goes away
// altogether before stop is closed. It has to poll: reads have already ended, and if the
// container is quiet there is no write that could fail.
func awaitHangUp(client net.Conn, stop <-chan struct{}) bool {
	for tick := time.Tick(HangUpPoll); !HungUp(client); {
		select {
		case <-tick:
		case <-stop:
			return false
		}
	}
	return true
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
		return
	}
	_ = conn.Close()
}

// A recordingReader records whether a read failed. The error from io.Copy does not say whether
// the reader or the writer failed.
type recordingReader struct {
	conn   net.Conn
	failed bool
}

func (r *recordingReader) Read(p []byte) (int, error) {
	n, err := r.conn.Read(p)
	if w := wireUnder(r.conn); errors.Is(err, io.EOF) && w != nil && w.ended {
		err = io.ErrUnexpectedEOF // crypto/tls would accept an end without the closing alert.
	}
	r.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// Relay copies between two peers until both directions have ended or either fails, and then
// closes both. Unlike Join it treats both alike, and between two TCP sockets
// Linux moves the bytes without copying them.
func Relay(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	pass := func(dst, src net.Conn) {
		if _, err := io.Copy(dst, src); err != nil {
			Abort(dst, src) // Either may be the one that failed.
			return
		}
		closeWrite(dst)
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
}

// Abort closes connections, with a reset where it can: after an orderly close, the peer would
// take a stream that was cut short for a complete one.
func Abort(conns ...net.Conn) {
	for _, conn := range conns {
		resetOnClose(conn, true)
	}
	for _, conn := range conns {
		_ = Socket(conn).Close() // Closing the TLS connection would send the closing alert.
	}
}

// resetOnClose chooses how a TCP connection ends when it is closed.
func resetOnClose(conn net.Conn, reset bool) {
	seconds := -1
	if reset {
		seconds = 0
	}
	if socket, ok := Socket(conn).(*net.TCPConn); ok {
		_ = socket.SetLinger(seconds) // This fails only if the connection has ended.
	}
}

// Socket returns the socket that a connection runs on.
func Socket(conn net.Conn) net.Conn {
	if layered, ok := conn.(interface{ NetConn() net.Conn }); ok { // such as TLS, or a wire
		return Socket(layered.NetConn())
	}
	return conn
}
