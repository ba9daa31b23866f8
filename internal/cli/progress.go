package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
)

// progressClient is what the commands that show a stream of Docker's progress messages have in common.
type progressClient struct {
	*console
	host, format string
	manager      *remote.Manager // set by connect
}

func (c *progressClient) register(flags *pflag.FlagSet) {
	flags.StringVarP(&c.host, "host", "H", "", "the manager's `URL` (default: the one that docker talks to)")
	flags.StringVar(&c.format, "format", "", "`json` prints Docker's progress messages, one a line")
}

// connect is the command's PreRunE.
func (c *progressClient) connect(cmd *cobra.Command, _ []string) (err error) {
	if c.format != "" && c.format != "json" {
		return fmt.Errorf("--format: %q is not json", c.format)
	}
	c.manager, err = remote.Connect(cmd.Context(), c.host)
	return err
}

// follow starts an operation, shows its progress, and returns its error. began is whether the manager accepted it.
func (c *progressClient) follow(ctx context.Context, path string, query url.Values) (began bool, err error) {
	messages, err := c.manager.Call(ctx, http.MethodPost, path, query, nil)
	if err != nil {
		return false, err
	}
	defer messages.Close()
	if c.format == "json" {
		return true, jsonmessage.DisplayJSONMessagesStream(io.TeeReader(messages, c.stdout), io.Discard, 0, false, nil)
	}
	var fd uintptr
	if file, ok := c.stdout.(*os.File); ok {
		fd = file.Fd()
	}
	return true, jsonmessage.DisplayJSONMessagesStream(messages, c.stdout, fd, isTerminal(c.stdout), nil)
}
