package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
)

// progressFlags are those of a command that shows a stream of Docker's progress messages.
type progressFlags struct{ host, format string }

func (f *progressFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.host, "host", "H", "", "the manager's `URL` (default: the one that docker talks to)")
	flags.StringVar(&f.format, "format", "", "`json` prints Docker's progress messages, one a line")
}

func (f *progressFlags) connect(ctx context.Context) (*remote.Manager, error) {
	if f.format != "" && f.format != "json" {
		return nil, fmt.Errorf("--format: %q is not json", f.format)
	}
	return remote.Connect(ctx, f.host)
}

// showProgress copies the messages to out until they end, and returns the error that they report, if any.
func (f *progressFlags) showProgress(out io.Writer, messages io.Reader) error {
	if f.format == "json" {
		return jsonmessage.DisplayJSONMessagesStream(io.TeeReader(messages, out), io.Discard, 0, false, nil)
	}
	var fd uintptr
	if file, ok := out.(*os.File); ok {
		fd = file.Fd()
	}
	return jsonmessage.DisplayJSONMessagesStream(messages, out, fd, isTerminal(out), nil)
}
