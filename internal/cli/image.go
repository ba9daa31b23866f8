package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
)

func newImageCommand(con *console) *cobra.Command {
	return newGroupCommand("image", "Manage where images are", "  shoal image warm nginx", newWarmCommand(con))
}

type warmCommand struct {
	*console
	progressFlags
	constraints []string
}

func newWarmCommand(con *console) *cobra.Command {
	c := &warmCommand{console: con}
	cmd := &cobra.Command{
		Use:   "warm IMAGE",
		Short: "Put an image on the nodes before containers need it",
		Long: `Put an image on every node, or on those that meet the constraints.

It is copied from a node that has it. If none has, it is pulled first, without
credentials: run "docker pull" beforehand for a private image.`,
		Example: `  shoal image warm nginx
  shoal image warm app:2 --constraint zone==eu`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().StringArrayVar(&c.constraints, "constraint", nil,
		"an `expression` that the nodes must meet, such as zone==eu (repeatable)")
	c.register(cmd.Flags())
	return cmd
}

func (c *warmCommand) run(ctx context.Context, image string) error {
	manager, err := c.connect(ctx)
	if err != nil {
		return err
	}
	warm := func() error {
		return c.follow(ctx, manager, "/shoal/v1/images/warm", url.Values{"image": {image}, "constraint": c.constraints})
	}
	missing := warm()
	if !errdefs.IsNotFound(missing) {
		return missing
	}
	named, err := reference.ParseDockerRef(image) // adds :latest, without which a pull takes every tag
	if err != nil {
		return missing // an ID, which no registry knows
	}
	if err := c.follow(ctx, manager, "/images/create", url.Values{"fromImage": {named.String()}}); err != nil {
		return fmt.Errorf("no node has %[1]s, and pulling it without credentials failed: %[2]w\n"+
			"Run `docker pull %[1]s` first", image, err)
	}
	return warm()
}

// follow starts an operation, shows its progress, and returns its error.
func (c *warmCommand) follow(ctx context.Context, manager *remote.Manager, path string, query url.Values) error {
	messages, err := manager.Call(ctx, http.MethodPost, path, query)
	if err != nil {
		return err
	}
	defer messages.Close()
	return c.showProgress(c.stdout, messages)
}
