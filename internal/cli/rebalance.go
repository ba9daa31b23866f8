package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

type rebalanceCommand struct {
	client
	apply bool
}

func newRebalanceCommand(con *console) *cobra.Command {
	c := &rebalanceCommand{client: client{console: con}}
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Move reschedulable containers to the nodes that now suit them best",
		Long: `Show which running, reschedulable containers the scheduler would now place
elsewhere, as after a node was added or has come back.

With --apply, move them. Each is stopped and made anew on its next node, and must
run, and pass its health check if it has one, before the next is touched. The
first failure ends the run. Each original is kept, with its files and logs, as
NAME-superseded-ID. After Ctrl-C, the manager finishes the move under way.
With --format json, --apply prints the moves that were made.`,
		Example: `  shoal rebalance
  shoal rebalance --apply`,
		Args: cobra.NoArgs,
		RunE: c.connected(c.run),
	}
	flags := cmd.Flags()
	c.register(flags)
	c.format.register(flags)
	flags.BoolVar(&c.apply, "apply", false, "make the moves, one at a time (has no variable)")
	denyVariable(flags.Lookup("apply")) // a look at the plan must never restart containers
	return cmd
}

func (c *rebalanceCommand) run(ctx context.Context, _ []string) error {
	plan := []report.Move{}
	if err := c.manager.GetJSON(ctx, "/shoal/v1/rebalance", &plan); err != nil {
		return err
	}
	if !c.apply || len(plan) == 0 {
		return c.format.print(c.stdout, plan, func(w io.Writer) { writePlan(w, plan) })
	}
	made, err := c.applyPlan(ctx, plan)
	return errors.Join(err, c.format.print(c.stdout, made, func(w io.Writer) {
		fmt.Fprintf(w, "Moved %d of %d.\n", len(made), len(plan))
	}))
}

// applyPlan makes the moves one at a time, and returns those that are known to have succeeded.
func (c *rebalanceCommand) applyPlan(ctx context.Context, plan []report.Move) ([]report.Move, error) {
	progress := c.progress()
	for i, move := range plan {
		if ctx.Err() != nil {
			return plan[:i], errors.New("interrupted")
		}
		step := fmt.Sprintf("[%d/%d] Moving %s from %s to %s: ", i+1, len(plan), move.Container, move.From, move.To)
		fmt.Fprint(progress, printable(step))
		began := time.Now()
		switch err := c.manager.PostJSON(ctx, "/shoal/v1/moves", nil, move, nil); {
		case err == nil:
			fmt.Fprintf(progress, "done in %.1fs\n", time.Since(began).Seconds())
		case ctx.Err() != nil:
			fmt.Fprintln(progress, "interrupted")
			return plan[:i], fmt.Errorf("interrupted: the manager finishes moving %s if it has begun, and moves no other",
				move.Container)
		default:
			fmt.Fprintln(progress, "failed")
			return plan[:i], err
		}
	}
	return plan, nil
}

func writePlan(w io.Writer, plan []report.Move) {
	if len(plan) == 0 {
		fmt.Fprintln(w, "No move would improve the balance. Only running, reschedulable containers are considered.")
		return
	}
	rows := [][]string{{"CONTAINER", "FROM", "TO"}}
	for _, move := range plan {
		rows = append(rows, []string{move.Container, move.From, move.To})
	}
	writeTable(w, rows)
	fmt.Fprintln(w, "\nNothing has moved. To make these moves, one at a time, run `shoal rebalance --apply`.")
}
