package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/spf13/cobra"
)

func newImageCommand(con *console) *cobra.Command {
	return newGroupCommand("image", "Manage where images are", "  shoal image warm nginx", newWarmCommand(con))
}

type warmCommand struct {
	progressClient
	constraints []string
}

func newWarmCommand(con *console) *cobra.Command {
	c := &warmCommand{progressClient: progressClient{console: con}}
	cmd := &cobra.Command{
		Use:   "warm IMAGE",
		Short: "Put an image on the nodes before containers need it",
		Long: `Put an image on every node, or on those that meet the constraints.

It is copied from a node that has it. If none has, it is pulled first, without
credentials: run "docker pull" beforehand for a private image.`,
		Example: `  shoal image warm nginx
  shoal image warm app:2 --constraint zone==eu`,
		Args:    cobra.ExactArgs(1),
		PreRunE: c.connect,
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().StringArrayVar(&c.constraints, "constraint", nil,
		"an `expression` that the nodes must meet, such as zone==eu (repeatable)")
	return withFlags(cmd, c.register)
}

func (c *warmCommand) run(ctx context.Context, image string) error {
	const warmPath = "/shoal/v1/images/warm"
	query := url.Values{"image": {image}, "constraint": c.constraints}
	_, missing := c.follow(ctx, warmPath, query)
	if !errdefs.IsNotFound(missing) {
		return missing
	}
	named, err := reference.ParseDockerRef(image) // adds :latest, without which a pull takes every tag
	if err != nil {
		return missing // an ID, which no registry knows
	}
	if _, err := c.follow(ctx, "/images/create", url.Values{"fromImage": {named.String()}}); err != nil {
		return fmt.Errorf("no node has %[1]s, and pulling it without credentials failed: %[2]w\n"+
			"Run `docker pull %[1]s` first", image, err)
	}
	_, err = c.follow(ctx, warmPath, query)
	return err
}
