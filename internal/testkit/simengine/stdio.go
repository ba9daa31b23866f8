package simengine

import (
	"bytes"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/pkg/stdcopy"
)

// A chunk is one write of a container's process, or one line of a write that has several.
type chunk struct {
	stream stdcopy.StdType
	data   []byte
	at     time.Time
}

type pipe struct {
	r *io.PipeReader
	w *io.PipeWriter
}

func newPipe() *pipe {
	r, w := io.Pipe()
	return &pipe{r, w}
}

// resetStdin releases whoever reads or writes the last run's stdin, and prepares the next run's.
func (ctr *storedContainer) resetStdin() {
	if ctr.stdin != nil {
		_ = ctr.stdin.r.Close()
	}
	if ctr.config.OpenStdin {
		ctr.stdin = newPipe()
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// processOf connects a process to the container's current run.
func (r *runner) processOf(ctr *storedContainer) process {
	alive := ctr.alive
	recorder := func(stream stdcopy.StdType) io.Writer {
		return writerFunc(func(p []byte) (int, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if err := alive.Err(); err != nil {
				return 0, err
			}
			r.record(ctr, stream, p)
			return len(p), nil
		})
	}
	p := process{
		hostname: ctr.config.Hostname,
		stdin:    strings.NewReader(""),
		stdout:   recorder(stdcopy.Stdout),
		stderr:   recorder(stdcopy.Stderr),
	}
	if ctr.stdin != nil {
		p.stdin = ctr.stdin.r
	}
	if ctr.config.Tty {
		return p.onTerminal()
	}
	return p
}

func (r *runner) record(ctr *storedContainer, stream stdcopy.StdType, data []byte) {
	for line := range bytes.Lines(bytes.Clone(data)) {
		ctr.output = append(ctr.output, chunk{stream, line, r.clock.tick()})
	}
	ctr.notify()
}

// onTerminal puts a terminal between the process and its streams.
func (p process) onTerminal() process {
	t := &terminal{keyboard: p.stdin, screen: p.stdout}
	p.stdin, p.stdout, p.stderr, p.interactive = t, t, t, true
	return p
}

// A terminal echoes what is typed, translates line ends, and ends input at Ctrl-D.
type terminal struct {
	keyboard io.Reader
	screen   io.Writer
}

func (t *terminal) Read(p []byte) (int, error) {
	n, err := t.keyboard.Read(p)
	typed, _, ended := bytes.Cut(p[:n], []byte{'D' & 0x1f})
	if ended {
		err = io.EOF
	}
	if n = copy(p, bytes.ReplaceAll(typed, []byte("\r"), []byte("\n"))); n > 0 {
		_, _ = t.Write(p[:n])
	}
	return n, err
}

func (t *terminal) Write(p []byte) (int, error) {
	if _, err := t.screen.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// framed marks each write with its stream, unless a terminal has merged them.
func framed(w io.Writer, stream stdcopy.StdType, tty bool) io.Writer {
	if tty {
		return w
	}
	return stdcopy.NewStdWriter(w, stream)
}
