package simengine

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A process acts out a command.
type process struct {
	hostname       string
	stdin          io.Reader // a Read returns when the process is killed
	stdout, stderr io.Writer
	interactive    bool // it is on a terminal, so the shell prints a prompt
}

// execute returns the command's exit code, or exitKilled once ctx has ended.
func (p process) execute(ctx context.Context, argv []string) int {
	switch args := argv[1:]; strings.TrimPrefix(argv[0], "/bin/") {
	case "true":
		return 0
	case "false":
		return 1
	case "echo":
		_, _ = fmt.Fprintln(p.stdout, strings.Join(args, " "))
		return 0
	case "hostname":
		_, _ = fmt.Fprintln(p.stdout, p.hostname)
		return 0
	case "cat":
		_, _ = io.Copy(p.stdout, p.stdin)
		return 0
	case "sleep":
		return sleep(ctx, strings.Join(args, ""))
	case "sh":
		if len(args) > 1 && args[0] == "-c" {
			p.interactive = false
			return p.shell(ctx, strings.NewReader(args[1]))
		}
		return p.shell(ctx, p.stdin)
	default:
		<-ctx.Done()
		return exitKilled
	}
}

func sleep(ctx context.Context, seconds string) int {
	var alarm <-chan time.Time // never, for "infinity"
	if duration, err := time.ParseDuration(seconds + "s"); err == nil {
		alarm = time.After(duration)
	}
	select {
	case <-alarm:
		return 0
	case <-ctx.Done():
		return exitKilled
	}
}

// shell runs commands separated by semicolons and newlines. It knows exit and
// a trailing >&2, and drops quotes.
func (p process) shell(ctx context.Context, script io.Reader) (code int) {
	unquote := strings.NewReplacer(`"`, "", `'`, "")
	for lines := bufio.NewScanner(script); p.prompt() && lines.Scan(); {
		for statement := range strings.SplitSeq(lines.Text(), ";") {
			child, argv := p, strings.Fields(unquote.Replace(statement))
			if i := slices.Index(argv, ">&2"); i >= 0 {
				child.stdout, argv = p.stderr, argv[:i]
			}
			switch {
			case ctx.Err() != nil:
				return exitKilled
			case len(argv) == 0:
			case argv[0] == "exit":
				if len(argv) > 1 {
					code, _ = strconv.Atoi(argv[1])
				}
				return code
			default:
				code = child.execute(ctx, argv)
			}
		}
	}
	return code
}

// prompt prints the prompt of an interactive shell, and reports whether the shell should go on.
func (p process) prompt() bool {
	if !p.interactive {
		return true
	}
	_, err := io.WriteString(p.stdout, "/ # ")
	return err == nil
}
