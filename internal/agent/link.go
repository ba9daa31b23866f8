package agent

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// The kinds of frame in cargoProtocol. A frame is its kind, a length of four bytes, and that many bytes.
const (
	beatFrame    = iota // says only that the sender is still there
	dataFrame           // has bytes of the present part
	endFrame            // ends a part
	failureFrame        // has a failure, and is the last
)

const (
	frameHeaderSize = 5
	// linkBuffer is as much as tunnel.Batch sends in one system call.
	linkBuffer = 240 << 10
	maxFailure = 64 << 10
)

// link is one end of a connection between two agents. It carries a stream in parts, as package cargo needs. Either end
// may have nothing to say for a long time, so both send beats, and silence means that the other has gone.
type link struct {
	conn net.Conn

	writing sync.Mutex // held for a whole frame
	out     *bufio.Writer

	in       beatingPeer
	left     int64 // of the present data frame
	ended    bool  // the present part has been read to its end
	err      error // why nothing more can be read, which is always the other end's doing
	received *atomic.Int64
}

// openLink takes over conn, and closes it when ctx ends or the returned function is called. It adds the size of the
// data that it reads to received.
func openLink(ctx context.Context, conn net.Conn, silence time.Duration, received *atomic.Int64) (*link, func()) {
	l := &link{conn: conn, in: beatingPeer{conn, silence}, received: received}
	l.out = bufio.NewWriterSize(dataWriter{l}, linkBuffer)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for pace.Pause(ctx, beatInterval) && l.writeFrame(beatFrame, nil) == nil {
		}
	})
	running.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	return l, func() { cancel(); running.Wait() }
}

func (l *link) writeFrame(kind byte, payload []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.conn.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))))
	if err == nil && len(payload) > 0 {
		_, err = l.conn.Write(payload)
	}
	return err
}

type dataWriter struct{ link *link }

func (w dataWriter) Write(p []byte) (int, error) {
	if err := w.link.writeFrame(dataFrame, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// sender is the writing side of a link.
type sender struct{ *link }

func (s sender) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s sender) EndPart() error {
	if err := s.out.Flush(); err != nil {
		return err
	}
	return s.writeFrame(endFrame, nil)
}

func (s sender) fail(err error) {
	_ = s.writeFrame(failureFrame, []byte(rawjson.Encode(failureOf(err)))) // An agent that has gone cannot be told.
}

// receiver is the reading side of a link.
type receiver struct{ *link }

func (r receiver) Read(p []byte) (n int, err error) {
	for r.left == 0 && !r.ended && r.err == nil {
		r.err = r.nextFrame()
	}
	switch {
	case r.err != nil:
		return 0, r.err
	case r.ended:
		return 0, io.EOF
	}
	n, r.err = r.in.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	r.received.Add(int64(n))
	return n, r.err
}

func (r receiver) EndPart() error {
	if _, err := r.Read(make([]byte, 1)); err == nil {
		r.err = errors.New("it sent more than was expected")
	}
	r.ended = false
	return r.err
}

func (r receiver) nextFrame() error {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(r.in, header[:]); err != nil {
		return err
	}
	switch kind, size := header[0], int64(binary.BigEndian.Uint32(header[1:])); {
	case kind == dataFrame:
		r.left = size
	case kind == failureFrame:
		var f failure
		if err := json.NewDecoder(io.LimitReader(r.in, min(size, maxFailure))).Decode(&f); err != nil {
			return fmt.Errorf("read why it failed: %w", err)
		}
		return f.err()
	case kind > failureFrame || size > 0:
		return ErrProtocol
	default:
		r.ended = kind == endFrame
	}
	return nil
}

// beatingPeer reads from a peer that sends something every beatInterval, and that says so when it is done. So silence
// is an error, and so is the end of the connection.
type beatingPeer struct {
	conn    net.Conn
	silence time.Duration
}

func (b beatingPeer) Read(p []byte) (int, error) {
	_ = b.conn.SetReadDeadline(time.Now().Add(b.silence)) // If this fails, so does the read.
	n, err := b.conn.Read(p)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("nothing has come from it for %s", b.silence)
	case errors.Is(err, io.EOF):
		err = errors.New("it closed the connection")
	}
	return n, err
}
