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
	ctr      *storedContainer
	options  container.ExecOptions
	alive    context.Context // the container's run; nil until the exec starts
	exitCode *int
}

// An execStore creates and runs execs.
type execStore struct {
	mu     *lock
	events *eventLog
	byID   map[string]*exec
}

// execInspect differs from the client's type, which cannot say that there is no exit code yet.
type execInspect struct {
	ID, ContainerID                   string
	Running                           bool
	ExitCode                          *int
	OpenStdin, OpenStdout, OpenStderr bool
}

func (s *execStore) create(c *call, ctr *storedContainer) error {
	x := &exec{id: newID(), ctr: ctr}
	if err := c.decode(&x.options); err != nil {
		return err
	}
	switch {
	case len(x.options.Cmd) == 0:
		return refuse(http.StatusBadRequest, "No exec command specified")
	case !ctr.running():
		return c.dialect.notRunning(ctr)
	case ctr.state == container.StatePaused:
		return refuse(http.StatusConflict, "Container %s is paused, unpause the container before exec", c.name)
	}
	s.byID[x.id] = x
	s.emit(x, events.ActionExecCreate)
	return c.reply(http.StatusCreated, container.ExecCreateResponse{ID: x.id})
}

func (s *execStore) emit(x *exec, action events.Action) {
	command := x.options.Cmd[0] + " " + strings.Join(x.options.Cmd[1:], " ")
	s.events.emitContainer(x.ctr, action+events.Action(": "+command), attributes{"execID": x.id})
}

func (s *execStore) find(id string) (*exec, error) {
	if x := s.byID[id]; x != nil {
		return x, nil
	}
	return nil, refuse(http.StatusNotFound, "No such exec instance: %s", id)
}

func (s *execStore) start(c *call) error {
	var options container.ExecStartOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	x, err := s.markStarted(c)
	if err != nil {
		return err
	}
	p := process{hostname: x.ctr.config.Hostname, stdin: strings.NewReader(""), stdout: io.Discard, stderr: io.Discard}
	if options.Detach {
		go s.run(x, p)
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
		s.run(x, p)
	})
}

func (s *execStore) markStarted(c *call) (*exec, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	x, err := s.find(c.name)
	switch {
	case err != nil:
		return nil, err
	case !x.ctr.running():
		return nil, c.dialect.notRunning(x.ctr)
	case x.alive != nil:
		return nil, refuse(http.StatusConflict, "exec command %s has already run", x.id)
	}
	x.alive = x.ctr.alive
	s.emit(x, events.ActionExecStart)
	return x, nil
}

func (s *execStore) run(x *exec, p process) {
	code := p.execute(x.alive, x.options.Cmd)
	s.mu.do(func() {
		x.exitCode = &code
		if !x.ctr.removed {
			s.events.emitContainer(x.ctr, events.ActionExecDie, attributes{"execID": x.id, "exitCode": strconv.Itoa(code)})
		}
	})
}

func (s *execStore) inspect(c *call) error {
	x, err := s.find(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, execInspect{
		ID: x.id, ContainerID: x.ctr.id, Running: x.alive != nil && x.exitCode == nil, ExitCode: x.exitCode,
		OpenStdin: x.options.AttachStdin, OpenStdout: x.options.AttachStdout, OpenStderr: x.options.AttachStderr,
	})
}

func (s *execStore) resize(c *call) error {
	if _, err := s.find(c.name); err != nil {
		return err
	}
	return c.replyEmpty(http.StatusOK)
}
