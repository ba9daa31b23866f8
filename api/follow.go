package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// This file has the requests that can wait for a container to start. If it moves meanwhile, they are sent again to its
// new engine, before anything can start it there.

// wait sends the response's header as soon as the engine has registered the wait. Before it sends the
// exit code it reads the container again, so that the client's next call sees the exit too.
func (h containerHandlers) wait(w http.ResponseWriter, r *request, held *lifecycle.Held) error {
	c, condition := held.Container, r.query("condition")
	resp, err := sendToContainer(w, r, c, pathOn(r, c))
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	follower, leave := h.cluster.Mover.Followers.Follow(c)
	defer leave()
	held.Release()
	out := relayHeader(w, resp)

	for answered := readOutcome(resp); ; {
		select {
		case outcome := <-answered:
			if outcome == nil {
				abort()
			}
			h.cluster.Lifecycle.Refresh(r.Context(), c, false)
			if resp.StatusCode == http.StatusOK && !follower.SawStart() {
				outcome = withPastExit(outcome, cmp.Or(c.Engine.Mirror.Container(c.ID), c))
			}
			_, _ = out.Write(outcome) // A client that has gone cannot be told.
			return nil
		case arrival := <-follower.Moves:
			// The end of a run that a drain cuts short is what any other wait is for, as in a restart.
			if condition != string(container.WaitConditionRemoved) && arrival.From.State.Running() {
				arrival.Done()
				continue
			}
			c = arrival.To
			again, err := c.Engine.Open(r.Context(), r.callAgain(c))
			if arrival.Done(); err != nil {
				abort()
			}
			_ = resp.Body.Close()
			resp, answered = again, readOutcome(again)
		}
	}
}

// readOutcome delivers the body of the answer to a wait, or nil if that is cut off.
func readOutcome(resp *http.Response) <-chan []byte {
	answered := make(chan []byte, 1)
	go func() {
		outcome, err := io.ReadAll(io.LimitReader(resp.Body, limit.BodyBytes))
		if err != nil {
			outcome = nil
		}
		answered <- outcome
	}()
	return answered
}

// withPastExit gives the answer to a wait the exit code of a run that ended before the container moved.
func withPastExit(outcome []byte, c *view.Container) []byte {
	if c.HasStarted() || !c.State.Ended() {
		return outcome
	}
	answer := rawjson.From(gjson.ParseBytes(outcome))
	answer.Set("StatusCode", rawjson.Encode(c.State.ExitCode))
	return []byte(answer.String() + "\n")
}

// callAgain returns the call that sends a request to the copy of its container. It has no body, and leaves out the logs
// that an attach has had already.
func (r *request) callAgain(c *view.Container) engine.Call {
	call := r.call(pathOn(r, c))
	call.Body, call.Length = nil, 0
	call.Header.Del("Content-Length")
	call.Query.Del("logs")
	return call
}

func (h containerHandlers) attach(w http.ResponseWriter, r *request, held *lifecycle.Held) error {
	c, mover := held.Container, h.cluster.Mover
	stream, err := openStream(r, c.Engine, pathOn(r, c))
	if err != nil {
		return err
	}
	a := &attachment{request: r, stream: stream}
	defer func() { a.stream.Close() }()
	if !takesOver(stream.Response) {
		relay(w, stream.Response)
		return nil
	}
	kept, err := h.keptLogs(r, c)
	if err != nil {
		return err
	}
	defer kept.Close()
	if !c.State.Running() && mover.Carries(c.Engine) {
		a.follower, a.leave = mover.Followers.Follow(c)
		defer a.leave()
	}
	held.Release()
	return joinStream(w, r, stream.Response, func(client net.Conn, output io.Writer) (net.Conn, error) {
		if err := kept.writeTo(output); err != nil {
			return nil, err
		}
		return a.untilStarted(client, output)
	})
}

// attachment is a client's attach to a container.
type attachment struct {
	request  *request
	stream   *engine.Hijacked
	follower *move.Follower // nil if the container cannot move under it
	leave    func()
}

// untilStarted relays the output until the container starts, and returns the connection to its engine then. The input
// waits meanwhile, as an original would take it along when it is removed.
func (a *attachment) untilStarted(client net.Conn, output io.Writer) (net.Conn, error) {
	if a.follower == nil {
		return a.stream.Conn, drain(output, a.stream.Reader)
	}
	defer a.leave()
	for {
		arrival, err := a.relayOutput(client, output)
		if arrival == nil || err != nil {
			return a.stream.Conn, err
		}
		call := a.request.callAgain(arrival.To)
		keepUpgrade(call.Header, a.request)
		again, err := arrival.To.Engine.Hijack(context.WithoutCancel(a.request.Context()), call)
		if arrival.Done(); err != nil {
			return nil, err
		}
		a.stream.Close()
		if a.stream = again; !takesOver(again.Response) {
			return nil, fmt.Errorf("attach again: %s", again.Status)
		}
	}
}

// relayOutput returns when the container moves or starts, or either end of the stream has gone.
func (a *attachment) relayOutput(client net.Conn, output io.Writer) (arrival *move.Arrival, err error) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// Whatever ends this copy, but for the deadline, comes up again when the streams are joined.
		_, _ = io.Copy(output, struct{ io.Reader }{a.stream.Reader})
	}()
	for tick, waits := time.Tick(tunnel.HangUpPoll), true; waits; {
		select {
		case <-tick:
			if waits = !tunnel.HungUp(client); !waits {
				err = net.ErrClosed
			}
		case moved := <-a.follower.Moves:
			arrival, waits = &moved, false
		case <-a.follower.Started:
			waits = false
		case <-ended:
			waits = false
		}
	}
	_ = a.stream.Conn.SetReadDeadline(time.Now()) // These fail only for a connection that has ended.
	if arrival != nil {
		_ = client.SetWriteDeadline(time.Now().Add(stallLimit)) // A client that reads nothing must not hold up the move.
	}
	<-ended
	_, _ = a.stream.Conn.SetReadDeadline(time.Time{}), client.SetWriteDeadline(time.Time{})
	return arrival, err
}

// logs holds a container that is not running to the end of its logs. One that runs does not move before it has ended
// them.
func (h containerHandlers) logs(w http.ResponseWriter, r *request, held *lifecycle.Held) error {
	c := held.Container
	if c.State.Running() {
		held.Release()
	}
	if !h.cluster.Mover.KeepsLogs(c) {
		return proxyToContainer(w, r, c)
	}
	resp, err := h.cluster.Mover.Logs(r.Context(), c, r.call(""), false)
	return relayAndClose(w, resp, err)
}
