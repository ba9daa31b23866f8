package tunnel

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

const (
	// bulkSize is how much of a large stream moves in one system call.
	bulkSize = 256 << 10
	// A TLS record carries at most recordSize bytes, in at most sealedRecordSize.
	recordSize       = 16 << 10
	sealedRecordSize = recordSize + 256 + 5
)

// A connection borrows a buffer only while a large stream is flowing, so that idle ones cost nothing.
var bulkBuffers = sync.Pool{New: func() any { return new([bulkSize]byte) }}

func borrowBuffer() []byte {
	buffer, _ := bulkBuffers.Get().(*[bulkSize]byte)
	return buffer[:]
}

func returnBuffer(buffer []byte) { bulkBuffers.Put((*[bulkSize]byte)(buffer[:bulkSize])) }

// Wire prepares a socket to carry a TLS connection that will be given to Batch.
func Wire(socket net.Conn) net.Conn { return &wire{Conn: socket} }

// WireListener applies Wire to each connection that it accepts.
type WireListener struct{ net.Listener }

// Accept implements net.Listener.
func (l WireListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Wire(socket), nil
}

// Batch makes a TLS connection that runs on a Wire move many records in one system call.
// crypto/tls makes a call for each, which doubles the cost of copying an image.
// Nothing is delayed. There may be one reader and one writer at a time.
func Batch(conn *tls.Conn) net.Conn {
	if w, ok := conn.NetConn().(*wire); ok {
		return &batched{conn, w}
	}
	return conn
}

type batched struct {
	*tls.Conn
	wire *wire
}

// Read goes on for as long as the next record is sure to have arrived whole.
func (b *batched) Read(p []byte) (n int, err error) {
	for more := true; more; more = err == nil && n < len(p) && len(b.wire.unread) >= sealedRecordSize {
		var read int
		read, err = b.Conn.Read(p[n:])
		n += read
	}
	return n, err
}

// Write has the wire buffer every record but the last, and send them all with that one. So it
// blocks only within crypto/tls, whose Close knows how to interrupt it.
func (b *batched) Write(p []byte) (int, error) {
	if len(p) <= recordSize {
		return b.Conn.Write(p)
	}
	b.wire.holding.Store(true)
	held, err := b.Conn.Write(p[:len(p)-recordSize])
	b.wire.holding.Store(false)
	if err != nil {
		return held, err
	}
	last, err := b.Conn.Write(p[held:])
	return held + last, err
}

// A wire is the buffering layer between crypto/tls and a socket. It needs no lock, because
// crypto/tls makes only one read and one write at a time.
type wire struct {
	net.Conn

	ended       bool // A read reached the socket's end. After TLS's closing alert, no read gets that far.
	inBulk      bool // The last read returned at least a full record.
	ahead       []byte
	unread      []byte // the part of ahead that is still to be read
	holding     atomic.Bool
	heldRecords []byte
}

// wireUnder returns the wire that a TLS connection runs on, or nil.
func wireUnder(conn net.Conn) *wire {
	layered, ok := conn.(interface{ NetConn() net.Conn })
	if !ok {
		return nil
	}
	if w, ok := layered.NetConn().(*wire); ok {
		return w
	}
	return wireUnder(layered.NetConn())
}

// NetConn returns the socket.
func (w *wire) NetConn() net.Conn { return w.Conn }

func (w *wire) Read(p []byte) (n int, err error) {
	defer func() { w.ended = errors.Is(err, io.EOF) }()
	if w.ahead == nil {
		if !w.inBulk {
			n, err = w.Conn.Read(p)
			w.inBulk = n >= recordSize
			return n, err
		}
		w.ahead = borrowBuffer()
		n, err = w.Conn.Read(w.ahead) // A socket returns bytes or an error, never both.
		w.unread, w.inBulk = w.ahead[:n], n >= recordSize
	}
	n = copy(p, w.unread)
	if w.unread = w.unread[n:]; len(w.unread) == 0 {
		returnBuffer(w.ahead)
		w.ahead, w.unread = nil, nil
	}
	return n, err
}

func (w *wire) Write(record []byte) (int, error) {
	holding := w.holding.Load()
	if w.heldRecords == nil {
		if !holding {
			return w.Conn.Write(record)
		}
		w.heldRecords = borrowBuffer()[:0]
	}
	w.heldRecords = append(w.heldRecords, record...)
	if holding && len(w.heldRecords)+sealedRecordSize <= bulkSize {
		return len(record), nil
	}
	_, err := w.Conn.Write(w.heldRecords)
	returnBuffer(w.heldRecords)
	w.heldRecords = nil
	if err != nil {
		return 0, err
	}
	return len(record), nil
}
