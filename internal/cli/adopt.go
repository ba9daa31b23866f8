package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

type adoptCommand struct{ client }

// adoption is the result of adopting one container.
type adoption struct {
	Container string `json:"container"`
	report.Adoption
	Error string `json:"error,omitempty"`
}

func newAdoptCommand(con *console) *cobra.Command {
	c := &adoptCommand{client{console: con}}
	return withFlags(&cobra.Command{
		Use:   "adopt CONTAINER...",
		Short: "Have existing containers rescheduled if their node is lost",
		Long: `Have existing containers rescheduled if their node is lost or drained, as if they
had been made through a manager with reschedule:on-node-failure. They are not
restarted. A replacement gets the settings that the engine reports now.

The exit status is 1 if any of them could not be adopted.`,
		Example: `  shoal adopt web
  shoal adopt $(docker ps -q --filter label=tier=front)`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.connected(c.run),
	}, c.register, c.format.register)
}

func (c *adoptCommand) run(ctx context.Context, containers []string) error {
	adoptions, left := []adoption{}, len(containers)
	for _, container := range containers {
		if ctx.Err() != nil {
			break
		}
		a := adoption{Container: container, Adoption: report.Adoption{Warnings: []string{}}}
		path := "/shoal/v1/containers/" + container + "/adopt"
		if err := c.manager.PostJSON(ctx, path, nil, struct{}{}, &a.Adoption); err != nil {
			a.Error = err.Error()
			fmt.Fprintln(c.stderr, printable("Error: "+container+": "+a.Error))
		} else {
			left--
			fmt.Fprintln(c.progress(), "Adopted", printable(container))
			for _, warning := range a.Warnings {
				fmt.Fprintln(c.stderr, printable("Warning: "+container+": "+warning))
			}
		}
		adoptions = append(adoptions, a)
	}
	if err := c.format.print(c.stdout, adoptions, func(io.Writer) {}); err != nil || left == 0 {
		return err
	}
	return fmt.Errorf("could not adopt %d of %d containers", left, len(containers))
}
