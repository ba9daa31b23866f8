package api

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/docker/docker/pkg/stdcopy"

	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// keepUpgrade puts the request's Upgrade header back into a copy from which hopHeaders were removed.
func keepUpgrade(header http.Header, r *request) {
	if protocol := r.Header.Get("Upgrade"); protocol != "" {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", protocol)
	}
}

// relayStream relays a response that was read from server through reader. If a raw stream follows
// the header, it joins the client's connection to the server's until the stream ends.
//
// httputil.ReverseProxy does not serve here. It loses input that arrives with the request, and
// cannot relay a raw stream that was not asked for with an upgrade.
func relayStream(w http.ResponseWriter, r *request, resp *http.Response, server net.Conn, reader *bufio.Reader) error {
	if !takesOver(resp) {
		relay(w, resp)
		return nil
	}
	return joinStream(w, r, resp, func(_ net.Conn, output io.Writer) (net.Conn, error) {
		return server, drain(output, reader)
	})
}

// joinStream is relayStream for a response that a raw stream follows. After the header, prelude may write output of its
// own, and returns the connection to join the client's to.
func joinStream(
	w http.ResponseWriter, r *request, resp *http.Response,
	prelude func(client net.Conn, output io.Writer) (net.Conn, error),
) error {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	// Only the manager that the client called has to report a cut within the stream.
	isStdio := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/vnd.docker.")
	output := &frameWriter{client: client, unframed: !isStdio || r.caller.Forwarded()}
	ending, end := execs.Unseen, beginOutput(r)
	var server net.Conn
	if err = writeHeader(buffered.Writer, resp); err == nil {
		server, err = prelude(client, output)
	}
	if err != nil {
		output.end(true)
		tunnel.Abort(client)
	} else {
		// Input is held until now, because the engine discards what comes before its response.
		_ = drain(server, buffered.Reader) // If the server has failed, its output will show that.
		tunnel.JoinThrough(client, server, output, func(cut bool) {
			if ending = execs.Whole; cut {
				ending = execs.Cut
			}
			end(ending)
			output.end(cut)
		})
	}
	if ending == execs.Unseen { // The client has left, or this manager has hung up on it.
		if serve.IsCutOff(r.Request) {
			ending = execs.Cut
		}
		end(ending)
	}
	return nil
}

// takesOver reports whether a raw stream follows the response's header.
func takesOver(resp *http.Response) bool {
	unframed := resp.ContentLength < 0 && len(resp.TransferEncoding) == 0
	return resp.StatusCode == http.StatusSwitchingProtocols || resp.StatusCode == http.StatusOK && unframed
}

func writeHeader(client *bufio.Writer, resp *http.Response) error {
	for name := range ownHeaders {
		resp.Header.Del(name)
	}
	// A buffered writer keeps its first error for Flush.
	_, _ = fmt.Fprintf(client, "HTTP/1.1 %s\r\n", resp.Status)
	_ = resp.Header.Write(client)
	_, _ = client.WriteString("\r\n")
	return client.Flush()
}

// drain writes the bytes that src has buffered to dst.
func drain(dst io.Writer, src *bufio.Reader) error {
	_, err := io.CopyN(dst, src, int64(src.Buffered()))
	return err
}

const (
	// A frame's header is the number of its stream, three zeros, and the length of its payload.
	frameHeaderSize = 8
	// maxFramePayload is far above what an engine sends, and bounds what is held back.
	maxFramePayload = 1 << 20

	cutMessage = "the stream was cut off, because a manager or the node's agent has stopped or cannot be reached\n"
)

// A frameWriter relays the output of an attach or an exec in whole frames, so that it can add an error
// frame if the stream is cut. A client on a unix socket, which has no reset, could not notice a cut otherwise.
//
// Older engines label every stream as raw, so a terminal's output is recognised by its lack of frames.
type frameWriter struct {
	client   io.Writer
	unframed bool   // set once the output is known to have no frames
	partial  []byte // the beginning of a frame that has yet to arrive whole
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
	// Errors are ignored, because a client that has gone cannot be told.
	switch {
	case cut && !f.unframed:
		_, _ = io.WriteString(stdcopy.NewStdWriter(f.client, stdcopy.Systemerr), cutMessage)
	case len(f.partial) > 0:
		_, _ = f.client.Write(f.partial)
	}
}
