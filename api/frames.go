package api

import (
	"encoding/binary"
	"io"

	"github.com/docker/docker/pkg/stdcopy"
)

const (
	// A frame's header is the number of its stream, three zeros, and the length of its payload.
	frameHeaderSize = 8
	// maxFramePayload is far above what an engine sends, and bounds what is held back.
	maxFramePayload = 1 << 20

	cutMessage = "the stream was cut off, because a manager or the node's agent has stopped or cannot be reached\n"
)

// frameWriter passes on the output of an attach or an exec in whole frames, so that a cut can be
// reported in an error frame. A unix socket has no reset by which its client could notice one.
//
// Older engines label every stream as raw, so a terminal's output is known by having no frames.
type frameWriter struct {
	client   io.Writer
	unframed bool   // set once the output is passed on as it comes
	partial  []byte // the beginning of a frame
}

func (f *frameWriter) Write(p []byte) (int, error) {
	pending := p
	if len(f.partial) > 0 {
		f.partial = append(f.partial, p...)
		pending = f.partial
	}
	ready := f.readyLength(pending)
	if ready > 0 {
		if _, err := f.client.Write(pending[:ready]); err != nil {
			return 0, err
		}
	}
	f.partial = append(f.partial[:0], pending[ready:]...)
	return len(p), nil
}

// readyLength returns how much of pending can be sent.
func (f *frameWriter) readyLength(pending []byte) (ready int) {
	for !f.unframed {
		var header [frameHeaderSize]byte // What has not arrived yet reads as zeros, which are valid.
		copy(header[:], pending[ready:])
		payload := binary.BigEndian.Uint32(header[4:])
		if header[0] > byte(stdcopy.Systemerr) || header[1]|header[2]|header[3] != 0 || payload > maxFramePayload {
			f.unframed = true
		} else if next := ready + frameHeaderSize + int(payload); next <= len(pending) {
			ready = next
		} else {
			return ready
		}
	}
	return len(pending)
}

// end is called after the last write.
func (f *frameWriter) end(cut bool) {
	// A client that has gone cannot be told.
	switch {
	case cut && !f.unframed:
		_, _ = io.WriteString(stdcopy.NewStdWriter(f.client, stdcopy.Systemerr), cutMessage)
	case len(f.partial) > 0:
		_, _ = f.client.Write(f.partial)
	}
}
