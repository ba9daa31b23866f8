package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/cli/runflags"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

type explainCommand struct {
	*console
	host, container string
	all             bool
	format          formatFlag
	runFlags        runflags.Flags
}

func newExplainCommand(con *console) *cobra.Command {
	c := &explainCommand{console: con}
	own := pflag.NewFlagSet("explain", pflag.ContinueOnError)
	dockerFlags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	cmd := &cobra.Command{
		Use:   "explain [flags] IMAGE [COMMAND...]",
		Short: "Say where a container would go, or why it is where it is",
		Long: `Say where "docker run" with the same arguments would place a container, and what
the scheduler makes of each node. Nothing is created, pulled or reserved.

Flags end at IMAGE. Those of docker run that have no bearing on placement are
accepted and ignored, and none of docker run's has a SHOAL_ variable.
The exit status is 1 if the container would be refused.`,
		Example: `  shoal explain -m 2g -e constraint:zone==eu nginx
  shoal explain --format json --gpus 2 trainer
  shoal explain --container web`,
		// This replaces the root command's hook, which would set docker's flags from variables too.
		// SHOAL_LABEL and SHOAL_GPUS describe a node, not this container.
		PersistentPreRunE: func(*cobra.Command, []string) error { return setFromEnvironment(own) },
		PreRunE:           func(_ *cobra.Command, args []string) error { return c.checkSubject(dockerFlags, args) },
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	own.StringVar(&c.container, "container", "", "explain the existing container of this `name` or ID")
	own.StringVarP(&c.host, "host", "H", "", "the manager's `URL` (default: the one that docker talks to)")
	own.BoolVar(&c.all, "all", false, "give every node a row, however many there are")
	c.format.register(own)
	// These two are redefined without -h and -l, which in docker run mean --hostname and --label.
	own.Bool("help", false, "help for explain")
	own.String("log-level", "", "")
	own.Lookup("log-level").Hidden = true
	c.runFlags.Register(dockerFlags)

	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.AddFlagSet(own)
	flags.AddFlagSet(dockerFlags)
	return cmd
}

// checkSubject makes sure that the command line is about one container, new or existing.
func (c *explainCommand) checkSubject(dockerFlags *pflag.FlagSet, args []string) (err error) {
	if (c.container == "") == (len(args) == 0) {
		return errors.New("give either an IMAGE or --container: see `shoal explain --help`")
	}
	dockerFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && c.container != "" {
			err = fmt.Errorf("--%s describes a new container, and cannot go with --container", flag.Name)
		}
	})
	return err
}

func (c *explainCommand) run(ctx context.Context, args []string) error {
	x, err := c.ask(ctx, args)
	if err != nil {
		return printableError(err)
	}
	if err := c.format.print(c.stdout, x, func(w io.Writer) { writeExplanation(w, x, c.all) }); err != nil {
		return err
	}
	if x.Refusal != "" {
		return errors.New("the container would be refused")
	}
	return nil
}

func (c *explainCommand) ask(ctx context.Context, args []string) (*report.Explanation, error) {
	manager, err := remote.Connect(ctx, c.host)
	if err != nil {
		return nil, err
	}
	x := new(report.Explanation)
	if c.container != "" {
		return x, manager.GetJSON(ctx, "/shoal/v1/containers/"+c.container+"/explain", x)
	}
	query, body := c.runFlags.Request(args[0])
	return x, manager.PostJSON(ctx, "/shoal/v1/explain", query, body, x)
}
