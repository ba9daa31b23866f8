package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// A session is a command that a test talks to while it runs. It is killed when the test ends.
type session struct {
	t     testing.TB
	cmd   *exec.Cmd
	input io.Writer
	done  chan struct{}
	out   await.Output // stdout and stderr together
}

// start runs docker in the background.
func (d *client) start(args ...string) *session {
	d.t.Helper()
	return startSession(d.t, d.command(args...))
}

func startSession(t testing.TB, cmd *exec.Cmd) *session {
	t.Helper()
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	return newSession(t, cmd, input, output)
}

func newSession(t testing.TB, cmd *exec.Cmd, input io.Writer, output io.Reader) *session {
	s := &session{t: t, cmd: cmd, input: input, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		_, _ = io.Copy(&s.out, output) // a terminal ends with an error
		_ = cmd.Wait()                 // wait reports the status
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually ended
		<-s.done
	})
	return s
}

// output returns what the command has printed so far.
func (s *session) output() string { return s.out.String() }

// expect waits until the command has printed text.
func (s *session) expect(text string) {
	s.t.Helper()
	await.NoError(s.t, func() error { return s.printed(text) })
}

// printed returns an error while text may yet come, and fails the test once it cannot.
func (s *session) printed(text string) error {
	ended := s.ended()
	out := s.output()
	if strings.Contains(out, text) {
		return nil
	}
	if ended {
		s.t.Fatalf("the command ended without printing %q:\n%s", text, out)
	}
	return fmt.Errorf("%q is not in:\n%s", text, out)
}

func (s *session) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// send types a line.
func (s *session) send(line string) {
	s.t.Helper()
	_, err := io.WriteString(s.input, line+"\n")
	check(s.t, err)
}

// wait returns the command's exit status.
func (s *session) wait() int {
	<-s.done
	return s.cmd.ProcessState.ExitCode()
}

// A terminal is a session under a pseudo-terminal, at first of 24 rows and 80 columns.
type terminal struct {
	*session
	pty *os.File
}

func (d *client) terminal(args ...string) *terminal {
	d.t.Helper()
	cmd := d.command(args...)
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	check(d.t, err)
	d.t.Cleanup(func() { file.Close() })
	return &terminal{newSession(d.t, cmd, file, file), file}
}

// resize changes the terminal's size, and waits until the command answers that with text.
func (term *terminal) resize(rows, columns uint16, text string) {
	term.t.Helper()
	check(term.t, pty.Setsize(term.pty, &pty.Winsize{Rows: rows, Cols: columns}))
	// The CLI starts to listen for the signal only after the container has started to speak.
	await.NoError(term.t, func() error {
		_ = term.cmd.Process.Signal(syscall.SIGWINCH) // if it has ended, its output tells
		return term.printed(text)
	})
}
