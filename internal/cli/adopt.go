package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

type adoptCommand struct {
	*console
	clientFlags
	stderr     io.Writer
	containers []string
}

// adoption is the result of adopting one container.
type adoption struct {
	Container string `json:"container"`
	report.Adoption
	Error string `json:"error,omitempty"`
}

func newAdoptCommand(con *console) *cobra.Command {
	c := &adoptCommand{console: con}
	cmd := &cobra.Command{
		Use:   "adopt CONTAINER...",
		Short: "Have existing containers rescheduled if their node is lost",
		Long: `Have existing containers rescheduled if their node is lost or drained, as if they
had been made through a manager with reschedule:on-node-failure. They are not
restarted. A replacement gets the settings that the engine reports now.

The exit status is 1 if any of them could not be adopted.`,
		Example: `  shoal adopt web
  shoal adopt $(docker ps -q --filter label=tier=front)`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.stderr, c.containers = cmd.ErrOrStderr(), args
			return c.withManager(cmd.Context(), c.run)
		},
	}
	c.register(cmd.Flags())
	return cmd
}

func (c *adoptCommand) run(ctx context.Context, manager *remote.Manager) error {
	adoptions, left := []adoption{}, len(c.containers)
	for _, container := range c.containers {
		if ctx.Err() != nil {
			break
		}
		a := adoption{Container: container, Adoption: report.Adoption{Warnings: []string{}}}
		path := "/shoal/v1/containers/" + container + "/adopt"
		if err := manager.PostJSON(ctx, path, nil, struct{}{}, &a.Adoption); err != nil {
			a.Error = err.Error()
		} else {
			left--
		}
		c.printResult(a)
		adoptions = append(adoptions, a)
	}
	if err := c.format.print(c.stdout, adoptions, func(io.Writer) {}); err != nil || left == 0 {
		return err
	}
	return fmt.Errorf("could not adopt %d of %d containers", left, len(c.containers))
}

func (c *adoptCommand) printResult(a adoption) {
	name := printable(a.Container)
	if a.Error != "" {
		fmt.Fprintf(c.stderr, "Error: %s: %s\n", name, printable(a.Error))
		return
	}
	fmt.Fprintln(c.progress(c.stdout), "Adopted", name)
	for _, warning := range a.Warnings {
		fmt.Fprintf(c.stderr, "Warning: %s: %s\n", name, printable(warning))
	}
}
