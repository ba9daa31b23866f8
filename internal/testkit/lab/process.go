package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A Process is a server that runs on a machine until it is ended or the lab is closed.
type Process struct {
	name, log string
	cmd       *exec.Cmd
	exited    chan struct{}
	err       error // set before exited is closed
}

// Start starts a server on the machine. Its output is added to the file ROLE.log in the machine's folder.
func (m *Machine) Start(role, name string, args ...string) (*Process, error) {
	cmd := m.Command(context.Background(), name, args...)
	cmd.SysProcAttr = serverAttr()
	return m.start(role, cmd)
}

func (m *Machine) start(role string, cmd *exec.Cmd) (*Process, error) {
	p := &Process{
		name:   role + " on " + m.Name,
		log:    filepath.Join(m.Dir, role+".log"),
		cmd:    cmd,
		exited: make(chan struct{}),
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	m.lab.processes.Go(func() {
		p.err = cmd.Wait()
		close(p.exited)
	})
	// The keeper would miss a process that had not yet entered the machine's namespaces when the lab was closed.
	m.lab.processes.Go(func() {
		select {
		case <-p.exited:
		case <-m.lab.closed:
			p.Kill()
		}
	})
	return p, nil
}

// PID returns the ID of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Watch returns nil when the context ends, or an error that quotes the log if the process ends first.
func (p *Process) Watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-p.exited:
		return p.ended()
	}
}

// Stop sends SIGTERM and waits. It returns an error unless the process ends with status 0.
func (p *Process) Stop(ctx context.Context) error {
	p.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if p.err != nil {
			return p.failure(p.err)
		}
		return nil
	case <-ctx.Done():
		p.Kill()
		return p.failure(errors.New("did not stop when asked"))
	}
}

// Kill ends the process with no warning, and waits until it has gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *Process) signal(sig os.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if the process has ended already
}

// Await calls ready until it succeeds. It gives up, quoting the log, if the process or the context ends first.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	// Ample for an engine on a machine that is busy with several labs.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-p.exited:
			return p.ended()
		case <-ctx.Done():
			return p.failure(fmt.Errorf("not ready (%w): %w", err, ctx.Err()))
		}
	}
}

func (p *Process) ended() error { return p.failure(fmt.Errorf("ended with %s", p.cmd.ProcessState)) }

func (p *Process) failure(err error) error {
	return fmt.Errorf("%s: %w; its log ends:\n%s", p.name, err, Tail(p.log, 10))
}

// Tail returns the last lines of a log file, or why it cannot be read.
func Tail(path string, lines int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
