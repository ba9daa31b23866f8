package simengine

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/pkg/stdcopy"
)

var streamParameter = map[stdcopy.StdType]string{stdcopy.Stdout: "stdout", stdcopy.Stderr: "stderr"}

// A streamer answers the calls that follow a container over time: logs, attach, wait and stats.
type streamer struct {
	opts   *Options
	mu     *lock
	clock  *clock
	events *eventLog
	index  *containerIndex
}

func (s *streamer) attach(c *call) error {
	until := (*storedContainer).now
	if c.flag("stream") {
		until = (*storedContainer).nextExit
	}
	w, err := s.watch(c.name, until)
	if err != nil {
		// An engine takes over the connection before it looks for the container.
		return c.replyBytes(statusOf(err), types.MediaTypeRawStream, []byte(err.Error()+"\r\n"))
	}
	if c.flag("logs") {
		w.next = 0
	}
	s.mu.do(func() { s.events.emitContainer(w.ctr, events.ActionAttach, nil) })

	config := w.ctr.config
	return hijack(c, config.Tty, func(ctx context.Context, conn net.Conn) {
		ctx, detach := context.WithCancel(ctx)
		defer detach()
		if c.flag("stdin") && w.stdin != nil {
			go func() {
				_, err := io.Copy(w.stdin.w, conn)
				switch {
				case config.StdinOnce && !config.Tty:
					_ = w.stdin.w.Close()
				case err == nil:
					detach()
				}
			}()
		}
		w.follow(ctx, func(out chunk) {
			if !c.flag(streamParameter[out.stream]) {
				return
			}
			if _, err := framed(conn, out.stream, config.Tty).Write(out.data); err != nil {
				detach()
			}
		})
	})
}

func (r *runner) resize(c *call, ctr *storedContainer) error {
	if !ctr.running() {
		return r.dialect.notRunning(ctr)
	}
	r.events.emitContainer(ctr, events.ActionResize, attributes{"height": c.query.Get("h"), "width": c.query.Get("w")})
	return c.replyEmpty(http.StatusOK)
}

func streamType(c *call, tty bool) string {
	if tty || c.before("1.42") {
		return types.MediaTypeRawStream
	}
	return types.MediaTypeMultiplexedStream
}

// hijack answers with a raw stream, upgraded or not as the client asked, and
// closes it when use returns. Like a real engine it drops any input that came
// before the answer's head.
func hijack(c *call, tty bool, use func(context.Context, net.Conn)) error {
	conn, _, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(c.boot, func() { _ = conn.SetDeadline(time.Now()) })()

	head := "HTTP/1.1 200 OK\r\nContent-Type: " + types.MediaTypeRawStream
	if c.r.Header.Get("Upgrade") != "" {
		head = "HTTP/1.1 101 UPGRADED\r\nContent-Type: " + streamType(c, tty) + "\r\nConnection: Upgrade\r\nUpgrade: tcp"
	}
	_, _ = fmt.Fprint(conn, head, "\r\n\r\n")
	// c.ctx ends when the client closes its stdin, but such a client still reads the output.
	use(c.boot, conn)
	return nil
}
