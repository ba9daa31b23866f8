package api

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// hijack passes on a request that the engine may answer by taking over the
// connection, as it does for attach and exec, with or without an upgrade.
func hijack(w http.ResponseWriter, r *http.Request, e *engine.Engine, path string) error {
	call := callFor(r, path)
	keepUpgrade(call.Header, r)
	// An engine that takes over the connection before it has read all of a
	// chunked body would pass the last chunk to the container as input.
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	call.Body = bytes.NewReader(body)

	// A client with no input closes its sending half at once. That cancels the
	// request, though the client still waits for output.
	answer, err := e.Hijack(context.WithoutCancel(r.Context()), call)
	if err != nil {
		return err
	}
	defer answer.Close()
	return relayStream(w, r, answer.Response, answer.Conn, answer.Reader)
}

func keepUpgrade(header http.Header, r *http.Request) {
	if protocol := r.Header.Get("Upgrade"); protocol != "" {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", protocol)
	}
}

// relayStream relays an answer that was read from server through reader. If a raw stream
// follows, it joins the client to that.
func relayStream(w http.ResponseWriter, r *http.Request, answer *http.Response, server net.Conn, reader *bufio.Reader) error {
	if !takesOver(answer) {
		relay(w, answer)
		return nil
	}

	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	// Only the manager that the client called has to tell it of a cut within the stream.
	isStdio := strings.HasPrefix(answer.Header.Get("Content-Type"), "application/vnd.docker.")
	output := &frameWriter{client: client, unframed: !isStdio || peers.OriginOf(r).Hops > 0}
	ending, end := execs.Unseen, beginOutput(r)
	if writeHead(buffered.Writer, answer) == nil && drain(output, reader) == nil {
		// Input is held until now, because the engine discards what comes before its answer.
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
		if serve.IsCutOff(r) {
			ending = execs.Cut
		}
		end(ending)
	}
	return nil
}

// takesOver reports whether a raw stream follows the answer's head.
func takesOver(resp *http.Response) bool {
	unframed := resp.ContentLength < 0 && len(resp.TransferEncoding) == 0
	return resp.StatusCode == http.StatusSwitchingProtocols || resp.StatusCode == http.StatusOK && unframed
}

func writeHead(client *bufio.Writer, answer *http.Response) error {
	for name := range ownHeaders {
		answer.Header.Del(name)
	}
	// A buffered writer keeps its first error for Flush.
	_, _ = fmt.Fprintf(client, "HTTP/1.1 %s\r\n", answer.Status)
	_ = answer.Header.Write(client)
	_, _ = client.WriteString("\r\n")
	return client.Flush()
}

// drain passes on what a reader has read ahead.
func drain(dst io.Writer, src *bufio.Reader) error {
	_, err := io.CopyN(dst, src, int64(src.Buffered()))
	return err
}
