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
	return newGroupCommand("volume", "Manage where volumes are", "  shoal volume move data node-2",
		newMoveCommand(con, "volume", &cobra.Command{
			Use:   "move VOLUME NODE",
			Short: "Move a volume to another node",
			Long: `Move a local volume that no running container has. Stopped containers that have
it go along. The copy is exact, and the original is removed only when the copy is
verified and on disk, so it is safe to interrupt.`,
			Example: `  shoal volume move data node-2
  shoal volume move node-1/data node-2   # if several nodes have a "data"`,
		}))
}

func newContainerCommand(con *console) *cobra.Command {
	return newGroupCommand("container", "Manage where containers are", "  shoal container move db node-2",
		newMoveCommand(con, "container", &cobra.Command{
			Use:   "move CONTAINER NODE",
			Short: "Move a stopped container to another node",
			Long: `Move a container that is not running. It keeps its ID, settings, files and logs.
Its volumes go along, and so do the stopped containers that share a volume, a
bridge network or a link with it. Files at host paths stay where they are.
It is safe to interrupt.`,
			Example: "  docker stop db && shoal container move db node-2 && docker start db",
		}))
}

// newMoveCommand completes the command that moves one kind of thing.
func newMoveCommand(con *console, kind string, command *cobra.Command) *cobra.Command {
	c := &progressClient{console: con}
	command.Args, command.PreRunE = cobra.ExactArgs(2), c.connect
	command.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, name := cmd.Context(), args[0]
		began, err := c.follow(ctx, "/shoal/v1/"+kind+"s/"+name+"/move", url.Values{"node": {args[1]}})
		if _, reported := errors.AsType[*jsonmessage.JSONError](err); err == nil || reported || !began {
			return err
		}
		return fmt.Errorf("the move was interrupted (%w). The %s %s is whole on one node, "+
			"and the manager clears up the other: run this again to finish",
			cmp.Or(context.Cause(ctx), err), kind, name)
	}
	return withFlags(command, c.register)
}
