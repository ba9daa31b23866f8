package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/spf13/cobra"
)

func newVolumeCommand(con *console) *cobra.Command {
	return newGroupCommand("volume", "Manage where volumes are", "  shoal volume move data node-2", newMoveCommand(con))
}

type moveCommand struct {
	*console
	progressFlags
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
	c.register(cmd.Flags())
	return cmd
}

func (c *moveCommand) run(ctx context.Context, volume, node string) error {
	manager, err := c.connect(ctx)
	if err != nil {
		return err
	}
	messages, err := manager.Call(ctx, http.MethodPost, "/shoal/v1/volumes/"+volume+"/move", url.Values{"node": {node}})
	if err != nil {
		return err
	}
	defer messages.Close()
	err = c.showProgress(c.stdout, messages)
	if _, reported := errors.AsType[*jsonmessage.JSONError](err); err == nil || reported {
		return err
	}
	return fmt.Errorf("the move was interrupted (%w). Volume %s is whole on one node, "+
		"and the manager clears up the other: run this again to finish",
		cmp.Or(context.Cause(ctx), err), volume)
}
