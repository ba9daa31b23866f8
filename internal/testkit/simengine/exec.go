package simengine

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/pkg/stdcopy"
)

// An exec is a further process in a running container.
type exec struct {
	id       string
	box      *box
	options  container.ExecOptions
	alive    context.Context // the container's run; nil until the exec starts
	exitCode *int
}

// execInspect differs from the client's type, which cannot say that there is no exit code yet.
type execInspect struct {
	ID, ContainerID                   string
	Running                           bool
	ExitCode                          *int
	OpenStdin, OpenStdout, OpenStderr bool
}

func (e *Engine) createExec(c *call, b *box) error {
	x := &exec{id: newID(), box: b}
	if err := c.decode(&x.options); err != nil {
		return err
	}
	switch {
	case len(x.options.Cmd) == 0:
		return refuse(http.StatusBadRequest, "No exec command specified")
	case !b.running():
		return notRunning(b)
	case b.state == container.StatePaused:
		return refuse(http.StatusConflict, "Container %s is paused, unpause the container before exec", c.name)
	}
	e.execs[x.id] = x
	e.emitExec(x, events.ActionExecCreate)
	return c.reply(http.StatusCreated, container.ExecCreateResponse{ID: x.id})
}

func (e *Engine) emitExec(x *exec, action events.Action) {
	command := x.options.Cmd[0] + " " + strings.Join(x.options.Cmd[1:], " ")
	e.emitContainer(x.box, action+events.Action(": "+command), attributes{"execID": x.id})
}

func (e *Engine) findExec(id string) (*exec, error) {
	if x := e.execs[id]; x != nil {
		return x, nil
	}
	return nil, refuse(http.StatusNotFound, "No such exec instance: %s", id)
}

func (e *Engine) startExec(c *call) error {
	var options container.ExecStartOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	x, err := e.claimExec(c.name)
	if err != nil {
		return err
	}
	p := process{hostname: x.box.config.Hostname, stdin: strings.NewReader(""), stdout: io.Discard, stderr: io.Discard}
	if options.Detach {
		go e.runExec(x, p)
		return c.replyEmpty(http.StatusOK)
	}
	return hijack(c, options.Tty, func(_ context.Context, conn net.Conn) {
		defer context.AfterFunc(x.alive, func() { _ = conn.SetDeadline(time.Now()) })()
		if x.options.AttachStdin {
			p.stdin = conn
		}
		if x.options.AttachStdout {
			p.stdout = framed(conn, stdcopy.Stdout, options.Tty)
		}
		if x.options.AttachStderr {
			p.stderr = framed(conn, stdcopy.Stderr, options.Tty)
		}
		if x.options.Tty {
			p = p.onTerminal()
		}
		e.runExec(x, p)
	})
}

func (e *Engine) claimExec(id string) (*exec, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	x, err := e.findExec(id)
	switch {
	case err != nil:
		return nil, err
	case !x.box.running():
		return nil, notRunning(x.box)
	case x.alive != nil:
		return nil, refuse(http.StatusConflict, "exec command %s has already run", id)
	}
	x.alive = x.box.alive
	e.emitExec(x, events.ActionExecStart)
	return x, nil
}

func (e *Engine) runExec(x *exec, p process) {
	code := p.execute(x.alive, x.options.Cmd)
	e.locked(func() {
		x.exitCode = &code
		if !x.box.removed {
			e.emitContainer(x.box, events.ActionExecDie, attributes{"execID": x.id, "exitCode": strconv.Itoa(code)})
		}
	})
}

func (e *Engine) inspectExec(c *call) error {
	x, err := e.findExec(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, execInspect{
		ID: x.id, ContainerID: x.box.id, Running: x.alive != nil && x.exitCode == nil, ExitCode: x.exitCode,
		OpenStdin: x.options.AttachStdin, OpenStdout: x.options.AttachStdout, OpenStderr: x.options.AttachStderr,
	})
}

func (e *Engine) resizeExec(c *call) error {
	if _, err := e.findExec(c.name); err != nil {
		return err
	}
	return c.replyEmpty(http.StatusOK)
}
