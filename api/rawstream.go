package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

func keepUpgrade(header http.Header, r *request) {
	if protocol := r.Header.Get("Upgrade"); protocol != "" {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", protocol)
	}
}

// relayStream relays an resp that was read from server through reader. If a raw stream
// follows, it joins the client to that.
func relayStream(w http.ResponseWriter, r *request, resp *http.Response, server net.Conn, reader *bufio.Reader) error {
	if !takesOver(resp) {
		relay(w, resp)
		return nil
	}

	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	// Only the manager that the client called has to tell it of a cut within the stream.
	isStdio := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/vnd.docker.")
	output := &frameWriter{client: client, unframed: !isStdio || r.caller.Forwarded()}
	ending, end := execs.Unseen, beginOutput(r)
	if writeHeader(buffered.Writer, resp) == nil && drain(output, reader) == nil {
		// Input is held until now, because the engine discards what comes before its resp.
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

// takesOver reports whether a raw stream follows the resp's head.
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

// drain passes on what a reader has read ahead.
func drain(dst io.Writer, src *bufio.Reader) error {
	_, err := io.CopyN(dst, src, int64(src.Buffered()))
	return err
}
