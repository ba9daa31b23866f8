package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
)

func newVolumeCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "volume",
		Short:   "Manage where volumes are",
		Example: "  shoal volume move data node-2",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newMoveCommand(con))
	return cmd
}

type moveCommand struct {
	*console
	host, format string
}

func newMoveCommand(con *console) *cobra.Command {
	c := &moveCommand{console: con}
	cmd := &cobra.Command{
		Use:   "move VOLUME NODE",
		Short: "Move an unused volume to another node",
		Long: `Move a local volume that no container has, not even a stopped one.

The files keep their owners, modes, links and times. The original is removed only
when the copy has been read back and found equal, so it is safe to interrupt.

Engines do not hand over sockets, ACLs, or extended attributes other than file
capabilities: those are lost. Sparse files take their full size.`,
		Example: `  shoal volume move data node-2
  shoal volume move node-1/data node-2   # if several nodes have a "data"`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0], args[1]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.host, "host", "H", "", "the manager's `URL` (default: the one that docker talks to)")
	flags.StringVar(&c.format, "format", "", "`json` prints Docker's progress messages, one a line")
	return cmd
}

func (c *moveCommand) run(ctx context.Context, volume, node string) error {
	if c.format != "" && c.format != "json" {
		return fmt.Errorf("--format: %q is not json", c.format)
	}
	manager, err := remote.Connect(ctx, c.host)
	if err != nil {
		return err
	}
	messages, err := manager.Call(ctx, http.MethodPost, "/shoal/v1/volumes/"+volume+"/move", url.Values{"node": {node}})
	if err != nil {
		return err
	}
	defer messages.Close()
	err = c.showProgress(messages, c.format)
	if _, reported := errors.AsType[*jsonmessage.JSONError](err); err == nil || reported {
		return err
	}
	return fmt.Errorf("the move was interrupted (%w). Volume %s is whole on one node, and the manager clears up the other: run this again to finish",
		cmp.Or(context.Cause(ctx), err), volume)
}

// showProgress shows a stream of Docker's progress messages, and returns its failure.
func (c *console) showProgress(messages io.Reader, format string) error {
	if format == "json" {
		return jsonmessage.DisplayJSONMessagesStream(io.TeeReader(messages, c.stdout), io.Discard, 0, false, nil)
	}
	var fd uintptr
	if file, ok := c.stdout.(*os.File); ok {
		fd = file.Fd()
	}
	return jsonmessage.DisplayJSONMessagesStream(messages, c.stdout, fd, isTerminal(c.stdout), nil)
}
