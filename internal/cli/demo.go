package cli

import (
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/testkit/demo"
)

func newDemoCommand(con *console) *cobra.Command {
	opts := demo.Options{Shoal: Run, Out: con.stdout}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a cluster of three engines on this machine, until Ctrl-C",
		Long: `Run a cluster of three engines on this machine, until Ctrl-C.

Real engines need Linux, root, and the programs that "make demo" fetches. They
run apart from any Docker on the machine. Otherwise the engines are simulated.`,
		Example: "  shoal demo --strategy binpack",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), opts) },
	}
	cmd.Flags().StringVar(&opts.Strategy, "strategy", "spread",
		"`name` of the way to place containers: spread, binpack or random")
	cmd.Flags().BoolVar(&opts.Simulated, "simulated", false, "use simulated engines even if real ones can run")
	return cmd
}
