package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/spf13/cobra"
)

func newVolumeCommand(con *console) *cobra.Command {
	return newGroupCommand("volume", "Manage where volumes are", "  shoal volume move data node-2", newMoveCommand(con))
}

func newMoveCommand(con *console) *cobra.Command {
	c := &progressClient{console: con}
	return withFlags(&cobra.Command{
		Use:   "move VOLUME NODE",
		Short: "Move an unused volume to another node",
		Long: `Move a local volume that no container has, not even a stopped one.

The files keep their owners, modes, links and times. The original is removed only
when the copy has been read back and found equal, so it is safe to interrupt.

Engines do not hand over sockets, ACLs, or extended attributes other than file
capabilities: those are lost. Sparse files take their full size.`,
		Example: `  shoal volume move data node-2
  shoal volume move node-1/data node-2   # if several nodes have a "data"`,
		Args:    cobra.ExactArgs(2),
		PreRunE: c.connect,
		RunE:    func(cmd *cobra.Command, args []string) error { return moveVolume(cmd.Context(), c, args[0], args[1]) },
	}, c.register)
}

func moveVolume(ctx context.Context, c *progressClient, volume, node string) error {
	began, err := c.follow(ctx, "/shoal/v1/volumes/"+volume+"/move", url.Values{"node": {node}})
	if _, reported := errors.AsType[*jsonmessage.JSONError](err); err == nil || reported || !began {
		return err
	}
	return fmt.Errorf("the move was interrupted (%w). Volume %s is whole on one node, "+
		"and the manager clears up the other: run this again to finish",
		cmp.Or(context.Cause(ctx), err), volume)
}
