package rig

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// logTail is how many of a process's last lines a failed test shows.
const logTail = 25

// A Process is one run of the shoal command.
type Process struct {
	t              *testing.T
	stdout, stderr await.Output
	interrupt      context.CancelFunc
	done           chan struct{}
	status         int
}

// Shoal starts a command, on a host of its own.
func Shoal(t *testing.T, args ...string) *Process { return new(Host).shoal(t, args...) }

// A program runs until it is done or ctx ends, and returns its exit status.
type program func(ctx context.Context, args []string, stdout, stderr io.Writer) int

func startProcess(t *testing.T, run program, args []string) *Process {
	// The test's context would end all processes at once. Clean-up ends them one by one, the last first.
	ctx, interrupt := context.WithCancel(context.WithoutCancel(t.Context()))
	p := &Process{t: t, interrupt: interrupt, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.status = run(ctx, args, &p.stdout, &p.stderr)
	}()
	t.Cleanup(func() {
		if t.Failed() {
			lines := strings.SplitAfter(p.Log(), "\n")
			t.Logf("the log of shoal %s ends:\n%s", args[0], strings.Join(lines[max(0, len(lines)-logTail):], ""))
		}
		interrupt()
		p.Wait()
	})
	return p
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	await.Equal(p.t, "the command's having exited", true, p.exited)
	return p.status
}

// Output waits for the command to succeed, and returns what it printed.
func (p *Process) Output() string {
	p.t.Helper()
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("exit status %d: %s", status, p.Log())
	}
	return strings.TrimSpace(p.stdout.String())
}

// Interrupt is Ctrl-C, without waiting for the command to end.
func (p *Process) Interrupt() { p.interrupt() }

// Stop is Ctrl-C, which must end the command with success.
func (p *Process) Stop() {
	p.t.Helper()
	p.interrupt()
	p.Output()
}

// Log returns what the command has written to stderr so far.
func (p *Process) Log() string { return p.stderr.String() }

// AwaitLog waits until the log has the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.awaitText(&p.stderr, text)
}

// AwaitPrinted waits until stdout has the text, and returns all that it has.
func (p *Process) AwaitPrinted(text string) string {
	p.t.Helper()
	p.awaitText(&p.stdout, text)
	return p.stdout.String()
}

func (p *Process) awaitText(out *await.Output, text string) {
	p.t.Helper()
	await.NoError(p.t, func() error {
		exited := p.exited()
		switch {
		case strings.Contains(out.String(), text):
			return nil
		case exited:
			p.t.Fatalf("exit status %d before %q: %s", p.status, text, p.Log())
		}
		return fmt.Errorf("the command has not said %q", text)
	})
}

func (p *Process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
