package api

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/docker/docker/pkg/stdcopy"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
)

// keptLogs are the logs from before a container's moves, with which an attach begins if it asks for logs.
type keptLogs struct {
	io.ReadCloser
	webSocket, tty bool
}

func (h containerHandlers) keptLogs(r *request, c *view.Container) (keptLogs, error) {
	kept := keptLogs{ReadCloser: http.NoBody, webSocket: r.Method == get}
	if !r.flag("logs") || !h.cluster.Mover.KeepsLogs(c) {
		return kept, nil
	}
	ctx, call := context.WithoutCancel(r.Context()), r.call("")
	if kept.webSocket {
		inspected, err := c.Engine.FetchObject(ctx, engine.Call{Path: "/containers/" + c.ID + "/json"})
		if err != nil {
			return kept, err
		}
		if kept.tty = inspected.Get("Config.Tty").Bool(); r.olderThan("1.42") { // It could not choose its streams.
			call.Query.Set("stdout", "1")
			call.Query.Set("stderr", "1")
		}
	}
	logs, err := h.cluster.Mover.Logs(ctx, c, call, true)
	if err != nil {
		return kept, err
	}
	if logs.StatusCode != http.StatusOK { // An engine attaches even if it cannot read the logs.
		return kept, logs.Body.Close()
	}
	kept.ReadCloser = logs.Body
	return kept, nil
}

func (k keptLogs) writeTo(output io.Writer) (err error) {
	switch messages := (webSocketWriter{output}); {
	case !k.webSocket:
		_, err = io.Copy(output, k.ReadCloser)
	case k.tty:
		_, err = io.Copy(messages, k.ReadCloser)
	default: // A WebSocket has no frames that tell the streams apart.
		_, err = stdcopy.StdCopy(messages, messages, k.ReadCloser)
	}
	return err
}

// A webSocketWriter writes a server's binary messages, as RFC 6455 has them.
type webSocketWriter struct{ to io.Writer }

func (w webSocketWriter) Write(p []byte) (int, error) {
	const wholeBinary, lengthFollows = 0x82, 126
	for payload := range slices.Chunk(p, math.MaxUint16) {
		header := []byte{wholeBinary, byte(min(len(payload), lengthFollows))}
		if len(payload) >= lengthFollows {
			header = binary.BigEndian.AppendUint16(header, uint16(len(payload)))
		}
		if _, err := w.to.Write(append(header, payload...)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
